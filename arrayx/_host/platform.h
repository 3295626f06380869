/* What differs between compilers and systems. Every atomic operation is sequentially consistent. */
#pragma once
#include <stdlib.h>

/* A function in further forms with wider vectors, where the loader can choose. */
#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__)
#define AX_FOR_EACH_PROCESSOR __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define AX_FOR_EACH_PROCESSOR
#endif

/* Before a loop: no iteration reads what another wrote; or it is to become vectors, and not be unrolled first. */
#if defined(__clang__) || !defined(__GNUC__)
#define AX_INDEPENDENT
#define AX_ROLLED
#else
#define AX_INDEPENDENT _Pragma("GCC ivdep")
#define AX_ROLLED _Pragma("GCC unroll 1")
#endif

#ifdef _MSC_VER
#include <intrin.h>
#include <windows.h>
#define AX_INLINE static __forceinline
#define ax_add(place, change) _InterlockedExchangeAdd64((volatile long long *)(place), (change))
#define ax_swap(place, value) _InterlockedExchange64((volatile long long *)(place), (value))
#define ax_load(place) ax_add((place), 0)
#define ax_pause() YieldProcessor()
#define ax_yield() ((void)SwitchToThread())
#define ax_want_huge_pages(start, size) ((void)0)
#else
#include <sched.h>
#include <sys/mman.h>
#define AX_INLINE static inline __attribute__((always_inline))
#define ax_add(place, change) __atomic_fetch_add((place), (change), __ATOMIC_SEQ_CST)
#define ax_swap(place, value) __atomic_exchange_n((place), (value), __ATOMIC_SEQ_CST)
#define ax_load(place) __atomic_load_n((place), __ATOMIC_SEQ_CST)
#define ax_yield() ((void)sched_yield())
#if defined(__x86_64__)
#define ax_pause() __builtin_ia32_pause()
#elif defined(__aarch64__)
#define ax_pause() __asm__ __volatile__("isb")
#else
#define ax_pause() ((void)0)
#endif
#ifdef MADV_HUGEPAGE
#define ax_want_huge_pages(start, size) ((void)madvise((start), (size), MADV_HUGEPAGE))
#else
#define ax_want_huge_pages(start, size) ((void)0)
#endif
#endif
