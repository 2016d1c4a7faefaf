// SPDX-License-Identifier: GPL-2.0-only
/*
 * Make QEMU's main loop and its vCPU thread run in a deterministic order.
 *
 * Under -icount sleep=off, the main loop warps the virtual clock to the next timer
 * whenever it wakes and finds every vCPU halted. That races with the vCPU thread:
 *
 *  - A vCPU halts before its last instructions are added to the clock. A warp in between
 *    overshoots the timer by that number of instructions.
 *  - The warp kicks the vCPUs. Which of them runs next, and whether their time-slice timer
 *    restarts, depends on the progress of the vCPU thread.
 *
 * So the guest's scheduling would depend on the host's. Blocking the main loop until the
 * vCPU thread sleeps leaves only one possible order.
 */
#define _GNU_SOURCE
#include <err.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "lockstep.h"
#include "qemu.h"

/* The maximum delay before QEMU handles a signal or a power-off while the guest is busy. */
#define SHUTDOWN_POLL_NS	10000000
#define NS_PER_SECOND		1000000000

static typeof(bql_mutex_lock_func) original_lock;
static typeof(qemu_cond_wait_func) original_wait;

static pthread_t main_loop_thread;
static struct QemuMutex *_Atomic big_qemu_lock;
static atomic_bool has_main_loop_locked, has_vcpu_thread_waited;

static pthread_mutex_t state_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t vcpus_asleep = PTHREAD_COND_INITIALIZER;
static bool vcpus_awake;	/* written under both locks; read under either */

static bool is_main_loop_thread(void)
{
	return pthread_equal(pthread_self(), main_loop_thread);
}

static bool is_vcpu_thread(void)
{
	return !is_main_loop_thread() && qemu_cpu_is_self(qemu_get_cpu(0));
}

static bool must_block_main_loop(void)
{
	return vcpus_awake && !qemu_shutdown_requested_get();
}

static void wait_until_vcpus_sleep(void)
{
	pthread_mutex_lock(&state_lock);
	while (must_block_main_loop()) {
		struct timespec deadline;

		clock_gettime(CLOCK_MONOTONIC, &deadline);
		deadline.tv_nsec += SHUTDOWN_POLL_NS;
		deadline.tv_sec += deadline.tv_nsec / NS_PER_SECOND;
		deadline.tv_nsec %= NS_PER_SECOND;
		pthread_cond_clockwait(&vcpus_asleep, &state_lock, CLOCK_MONOTONIC, &deadline);
	}
	pthread_mutex_unlock(&state_lock);
}

static void acquire_big_qemu_lock(struct QemuMutex *mutex, const char *file, int line)
{
	atomic_store_explicit(&big_qemu_lock, mutex, memory_order_relaxed);
	if (!is_main_loop_thread()) {
		original_lock(mutex, file, line);
		return;
	}
	has_main_loop_locked = true;
	for (;;) {
		wait_until_vcpus_sleep();
		original_lock(mutex, file, line);
		if (!must_block_main_loop())
			return;
		qemu_mutex_unlock_impl(mutex, file, line);
	}
}

static void set_vcpus_awake(bool awake)
{
	pthread_mutex_lock(&state_lock);
	vcpus_awake = awake;
	pthread_mutex_unlock(&state_lock);
}

static void ignore_notification(struct Notifier *, void *)
{
}

/*
 * Since QEMU 11.0 (commit 649a78aa32), the RCU thread preempts the running vCPU when a grace
 * period has lasted 50 ms of host time. Remove the calling thread's notifier for that, which
 * follows a newly added one in the list. Grace periods still end with each time slice.
 */
static void disable_rcu_preemption(void)
{
	struct Notifier head = { .notify = ignore_notification };

	rcu_add_force_rcu_notifier(&head);
	if (!head.next)
		errx(EXIT_FAILURE, "model: this QEMU's vCPU thread has no force_rcu notifier");
	rcu_remove_force_rcu_notifier(head.next);
	rcu_remove_force_rcu_notifier(&head);
}

static void wait_on_condition(struct QemuCond *cond, struct QemuMutex *mutex,
			      const char *file, int line)
{
	if (mutex != big_qemu_lock || !is_vcpu_thread()) {
		original_wait(cond, mutex, file, line);
		return;
	}
	if (!atomic_exchange(&has_vcpu_thread_waited, true))
		disable_rcu_preemption();
	set_vcpus_awake(false);
	pthread_cond_signal(&vcpus_asleep);
	original_wait(cond, mutex, file, line);
	set_vcpus_awake(true);
}

const char *lockstep_find_uncalled_hook(void)
{
	if (!has_main_loop_locked)
		return "bql_mutex_lock_func";
	return has_vcpu_thread_waited ? NULL : "qemu_cond_wait_func";
}

void lockstep_install_hooks(void)
{
	main_loop_thread = pthread_self();
	original_lock = bql_mutex_lock_func;
	original_wait = qemu_cond_wait_func;
	bql_mutex_lock_func = acquire_big_qemu_lock;
	qemu_cond_wait_func = wait_on_condition;
}
