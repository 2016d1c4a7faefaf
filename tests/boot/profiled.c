// SPDX-License-Identifier: GPL-2.0-only
/* A program whose stacks are known, across system calls, faults, signals and migrations. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#define ITERATIONS	50
#define SPIN_COUNT	2000

/* The barrier keeps the last call of a function from becoming a jump. */
#define FUNCTION(name, body)			\
	[[gnu::noipa]] static void name(void)	\
	{					\
		body;				\
		asm volatile("");		\
	}

static int pipes[2][2];

FUNCTION(spin, for (volatile int i = 0; i < SPIN_COUNT; i++))

static void handle_signal(int)
{
	getppid();
	asm volatile("");
}

static void move_to_cpu(int cpu)
{
	cpu_set_t cpus = {};

	CPU_SET(cpu, &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
}

[[gnu::noipa]] static void exchange_byte(int from, int to)
{
	char byte = 0;

	if (write(pipes[to][1], &byte, 1) != 1 || read(pipes[from][0], &byte, 1) != 1)
		_exit(1);
}

FUNCTION(send_signal, raise(SIGUSR1); spin())
FUNCTION(touch_page, *(volatile char *)mmap(NULL, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0) = 1)
FUNCTION(migrate, move_to_cpu(1); move_to_cpu(0); spin())
FUNCTION(ping, exchange_byte(0, 1))
FUNCTION(pong, exchange_byte(1, 0))

static void *run_thread(void *)
{
	for (int i = 0; i < ITERATIONS; i++)
		pong();
	return NULL;
}

int main(void)
{
	pthread_t thread;

	signal(SIGUSR1, handle_signal);
	if (pipe(pipes[0]) || pipe(pipes[1]) || pthread_create(&thread, NULL, run_thread, NULL))
		return 1;
	for (int i = 0; i < ITERATIONS; i++) {
		send_signal();
		touch_page();
		migrate();
		ping();
	}
	return pthread_join(thread, NULL);
}
