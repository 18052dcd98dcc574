/* Preloaded, this makes a process see an AVX2 processor, without VNNI. The peers have no setting
 * that holds all their kernels to that. Linux makes CPUID fault, and the handler answers in its
 * place. */
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

enum {
  FEATURE_LEAF = 7,
  AMX_AND_FP16_BITS = 0xf << 22, /* AMX-BF16, AVX512-FP16, AMX-TILE and AMX-INT8 */
};

static long allow_cpuid(int allowed) {
  return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed);
}

static void answer_cpuid(int number, siginfo_t *info, void *context) {
  static const unsigned char cpuid[] = {0x0f, 0xa2};
  greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
  if (info->si_code != SI_KERNEL || memcmp((void *)registers[REG_RIP], cpuid, sizeof cpuid) != 0) {
    signal(number, SIG_DFL);
    return;
  }
  unsigned leaf = registers[REG_RAX], part = registers[REG_RCX], a, b, c, d;
  allow_cpuid(1);
  __cpuid_count(leaf, part, a, b, c, d);
  allow_cpuid(0);
  if (leaf == FEATURE_LEAF && part == 0) {
    b &= ~(bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL);
    c &= ~(bit_AVX512VBMI | bit_AVX512VBMI2 | bit_AVX512VNNI);
    d &= ~(unsigned)AMX_AND_FP16_BITS;
  }
  if (leaf == FEATURE_LEAF && part == 1) a = d = 0; /* AVX-VNNI, bfloat16 and all that is newer */
  registers[REG_RAX] = a;
  registers[REG_RBX] = b;
  registers[REG_RCX] = c;
  registers[REG_RDX] = d;
  registers[REG_RIP] += sizeof cpuid;
}

__attribute__((constructor)) static void start(void) {
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = answer_cpuid, .sa_flags = SA_SIGINFO},
            NULL);
  if (allow_cpuid(0) == 0) return;
  perror("hide_avx512: this processor cannot make CPUID fault");
  exit(EXIT_FAILURE);
}
