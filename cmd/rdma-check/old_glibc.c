/*
 * Lets the program start on glibc 2.28 (RHEL 8) and 2.31 (Ubuntu 20.04), though it is built on a
 * later one. The Makefile makes the linker send each call below here, instead of to a symbol
 * version that those releases lack.
 */
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__)
#define FIRST_VERSION "GLIBC_2.2.5"
#elif defined(__aarch64__) || (defined(__powerpc64__) && defined(__LITTLE_ENDIAN__))
#define FIRST_VERSION "GLIBC_2.17"
#else
#error "name the first glibc symbol version of this architecture"
#endif

/* Defines what the linker calls for name, as a call to that function's first version. */
#define USE_FIRST_VERSION(name, parameters, arguments)                                             \
	void *first_##name parameters;                                                             \
	__asm__(".symver first_" #name ", " #name "@" FIRST_VERSION);                              \
	void *wrap_##name parameters __asm__("__wrap_" #name);                                     \
	void *wrap_##name parameters                                                               \
	{                                                                                          \
		return first_##name arguments;                                                     \
	}

/* glibc 2.34 moved these from libdl to libc. */
USE_FIRST_VERSION(dlopen, (const char *file, int mode), (file, mode))
USE_FIRST_VERSION(dlsym, (void *library, const char *name), (library, name))
USE_FIRST_VERSION(dlerror, (void), ())

/*
 * Its arguments differ between architectures, but are at most seven words, and it never returns.
 * Before 2.34 it would not run this program's constructors, so the program must have none.
 */
USE_FIRST_VERSION(__libc_start_main, (long a, long b, long c, long d, long e, long f, long g),
		  (a, b, c, d, e, f, g))

/* glibc has had a function for this system call only since 2.30. */
ssize_t wrap_getdents64(int fd, void *buffer, size_t size) __asm__("__wrap_getdents64");
ssize_t wrap_getdents64(int fd, void *buffer, size_t size)
{
	return syscall(SYS_getdents64, fd, buffer, size);
}
