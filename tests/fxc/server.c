/* A Windows program that compiles with the d3dcompiler_47.dll beside it, until its input ends. */
#define COBJMACROS
#include <d3dcompiler.h>
#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/fxc/protocol.h"

int main(void) {
  _setmode(_fileno(stdin), _O_BINARY);
  _setmode(_fileno(stdout), _O_BINARY);
  for (fxc_request request; fread(&request, sizeof request, 1, stdin);) {
    char *source = malloc(request.size);
    if (!source || !fread(source, request.size, 1, stdin)) return 1;
    ID3DBlob *code = NULL, *messages = NULL;
    HRESULT result = D3DCompile(source, request.size, request.name, NULL, NULL, request.entry,
                                request.target, request.flags, 0, &code, &messages);
    ID3DBlob *answer = SUCCEEDED(result) ? code : messages;
    fxc_reply reply = {result, answer ? (uint32_t)ID3D10Blob_GetBufferSize(answer) : 0};
    fwrite(&reply, sizeof reply, 1, stdout);
    if (answer) fwrite(ID3D10Blob_GetBufferPointer(answer), reply.size, 1, stdout);
    fflush(stdout);
    if (code) ID3D10Blob_Release(code);
    if (messages) ID3D10Blob_Release(messages);
    free(source);
  }
  return 0;
}
