// SPDX-License-Identifier: GPL-2.0-only
/*
 * Tasks that share an address space, and so an instance page, but not their
 * seccomp filters. Each prints the verdicts that it gets, and fails if they are
 * not those of its own filters.
 *
 * Filter k fails getppid(k) and getppid(0) with errno k. So the calls from 1 up
 * show which filters ran, and the call with 0 shows which came first.
 */
#include <err.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NR_FILTERS	31
#define RANGE(first, last)	((2UL << (last)) - (1UL << (first)))

/* Long enough for the worker to install a chain, and to replace it. */
#define PHASE_MS	1200

static void add_filters(unsigned int first, unsigned int last, unsigned int flags)
{
	for (unsigned int k = first; k <= last; k++) {
		struct sock_filter code[] = {
			BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
			BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 4),
			BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
			BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, k, 1, 0),
			BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1),
			BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | k),
			BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		};
		struct sock_fprog program = { sizeof(code) / sizeof(*code), code };

		if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program))
			err(1, "seccomp");
	}
}

static long now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int verdict(unsigned long k)
{
	return syscall(SYS_getppid, k) < 0 ? errno : 0;
}

static void expect(const char *who, unsigned long filters)
{
	int first, newest = filters ? 63 - __builtin_clzl(filters) : 0;
	long end = now_ms() + PHASE_MS;
	unsigned long ran;

	do {
		ran = 0;
		for (int k = 1; k <= NR_FILTERS; k++)
			ran |= (unsigned long)(verdict(k) == k) << k;
		first = verdict(0);
	} while (ran == filters && first == newest && now_ms() < end);

	dprintf(STDOUT_FILENO, "verdict %s: filters %#lx, first %d\n", who, ran, first);
	if (ran != filters || first != newest)
		errx(1, "%s should have filters %#lx, first %d", who, filters, newest);
}

static void *unfiltered(void *)
{
	expect("a thread without filters", 0);
	return NULL;
}

static void *stricter(void *)
{
	add_filters(4, 6, 0);
	expect("a thread with more filters", RANGE(1, 6));
	return NULL;
}

static void *different(void *)
{
	add_filters(7, 9, 0);
	expect("a thread with as many others", RANGE(1, 3) | RANGE(7, 9));
	return NULL;
}

static pthread_barrier_t synced;

static void *follower(void *)
{
	expect("a thread before TSYNC", RANGE(1, 3));
	pthread_barrier_wait(&synced);
	pthread_barrier_wait(&synced);
	expect("a thread after TSYNC", RANGE(1, 5));
	return NULL;
}

static int borrower(void *self)
{
	add_filters(6, 7, 0);
	expect("a vfork child", RANGE(1, 7));
	execl(self, self, "exec", NULL);
	err(1, "exec");
}

static pthread_t start(void *(*fn)(void *))
{
	pthread_t thread;

	errno = pthread_create(&thread, NULL, fn, NULL);
	if (errno)
		err(1, "pthread_create");
	return thread;
}

static void test_threads(void)
{
	pthread_t threads[3];

	threads[0] = start(unfiltered);
	add_filters(1, 3, 0);
	threads[1] = start(stricter);
	threads[2] = start(different);
	expect("the main thread", RANGE(1, 3));
	for (int i = 0; i < 3; i++)
		pthread_join(threads[i], NULL);
}

static void test_tsync(void)
{
	pthread_t thread;

	pthread_barrier_init(&synced, NULL, 2);
	thread = start(follower);
	pthread_barrier_wait(&synced);
	add_filters(4, 5, SECCOMP_FILTER_FLAG_TSYNC);
	pthread_barrier_wait(&synced);
	pthread_join(thread, NULL);
}

static void test_vfork(char *self)
{
	static char stack[1 << 16];
	int status;

	if (clone(borrower, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | SIGCHLD, self) < 0)
		err(1, "clone");
	expect("its parent", RANGE(1, 5));
	if (wait(&status) < 0 || status)
		errx(1, "the child failed");
}

int main(int argc, char **argv)
{
	if (argc > 1) {
		expect("the child after exec", RANGE(1, 7));
		return 0;
	}

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
		err(1, "prctl");

	test_threads();
	test_tsync();
	test_vfork(argv[0]);

	add_filters(6, NR_FILTERS, 0);
	expect("more filters than slots", RANGE(1, NR_FILTERS));
	return 0;
}
