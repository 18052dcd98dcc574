/* Statuses, messages, versions and the conventions of every PortML header.
 *
 * - Text is UTF-8. Input pointers are read during the call only, unless a comment says otherwise.
 * - Results come last, are named out_*, and handles among them are nulled first.
 * - A struct that starts with struct_size can grow. Zero it and set struct_size to its sizeof; such
 *   structs never end in padding. Fields beyond the other side's size read as zero.
 * - Enumerations are 32 bits wide, and values that DirectML has equal DirectML's.
 * - Constants have no casts and call no macros, so that binding generators can read them. */
#ifndef PORTML_STATUS_H
#define PORTML_STATUS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define PML_EXTERN_C extern "C"
#else
#define PML_EXTERN_C extern
#endif

/* In C++, gives an enumerator the type of its variables. Flags stay ints, to go with 0. */
#if defined(__cplusplus) && __cplusplus >= 201103L
#define PML_32_BITS : uint32_t
#else
#define PML_32_BITS
#endif

#ifdef _WIN32
#define PML_EXPORT PML_EXTERN_C __declspec(dllexport)
#define PML_IMPORT PML_EXTERN_C __declspec(dllimport)
#else
#define PML_EXPORT PML_EXTERN_C __attribute__((visibility("default")))
#define PML_IMPORT PML_EXPORT
#endif

#ifdef PML_BUILDING_CORE
#define PML_API PML_EXPORT
#else
#define PML_API PML_IMPORT
#endif

#if defined(__MINGW32__) && !defined(__clang__)
#define PML_PRINTF(format_index, first) __attribute__((format(gnu_printf, format_index, first)))
#elif defined(__GNUC__)
#define PML_PRINTF(format_index, first) __attribute__((format(printf, format_index, first)))
#else
#define PML_PRINTF(format_index, first)
#endif

#define PML_VERSION_MAJOR 0
#define PML_VERSION_MINOR 1
#define PML_VERSION_PATCH 0

/* "No index": an absent slot, value or adapter. */
#define PML_NONE UINT32_MAX

typedef uint32_t pml_bool;

typedef uint32_t pml_status;
enum PML_32_BITS {
  PML_OK = 0,
  PML_ERROR_INVALID_ARGUMENT = 1, /* a desc, binding or file breaks a rule */
  PML_ERROR_INVALID_STATE = 2,    /* a valid call at the wrong time */
  PML_ERROR_UNSUPPORTED = 3,      /* valid, but no adapter or limit allows it */
  PML_ERROR_NOT_FOUND = 4,
  PML_ERROR_OUT_OF_MEMORY = 5,
  PML_ERROR_MORE_DATA = 6, /* the caller's buffer is too short */
  PML_ERROR_IO = 7,
  PML_ERROR_TIMEOUT = 8,
  PML_ERROR_DEVICE_REMOVED = 9,
  PML_ERROR_PROVIDER = 10, /* a plugin or its driver failed, or broke its contract */
  PML_ERROR_CANCELLED = 11
};

/* The loaded library's version, as "major.minor.patch". */
PML_API const char *pml_version(void);

/* A short phrase such as "invalid argument". Never null. */
PML_API const char *pml_status_name(pml_status status);

/* Why the calling thread's last failed call failed. Valid until its next PortML call. */
PML_API const char *pml_error_message(void);

/* Sets the calling thread's message and returns `status`, for libraries layered on PortML.
 * pml_error_message() may be one of the arguments. */
PML_API pml_status pml_fail(pml_status status, const char *format, ...) PML_PRINTF(2, 3);

#endif
