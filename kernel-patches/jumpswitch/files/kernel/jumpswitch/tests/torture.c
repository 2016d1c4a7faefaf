// SPDX-License-Identifier: GPL-2.0-only
/*
 * Make indirect calls and tail jumps without pause, to callees that check that
 * they are the expected one. The targets keep changing, so the sites keep being
 * patched. There are more threads than CPUs, so that many are preempted in the
 * middle of a site, and some callees sleep. A timer calls from interrupts, and
 * checks that whatever it interrupted can be unwound.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/hash.h>
#include <linux/hrtimer.h>
#include <linux/jumpswitch_chain.h>
#include <linux/kallsyms.h>
#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/srcu.h>
#include <linux/stacktrace.h>

#include <asm/irq_regs.h>

#include "torture.h"

#define NR_THREADS	16
#define PHASE_JIFFIES	(HZ / 20)
#define TIMER_NS	(2 * NSEC_PER_MSEC)

static atomic_long_t rounds, wrong_calls, bad_unwinds;

static int count_get(char *buf, const struct kernel_param *kp)
{
	return sysfs_emit(buf, "%ld\n", atomic_long_read(kp->arg));
}
module_param_call(rounds, NULL, count_get, &rounds, 0444);
module_param_call(wrong_calls, NULL, count_get, &wrong_calls, 0444);
module_param_call(bad_unwinds, NULL, count_get, &bad_unwinds, 0444);

noinline unsigned long jumpswitch_torture_echo(unsigned long value)
{
	OPTIMIZER_HIDE_VAR(value);
	return value;
}
EXPORT_SYMBOL_GPL(jumpswitch_torture_echo);

/* A callee, a call and a tail jump. The assembly keeps the compiler from merging them. */
#define DEFINE_CALLEE_AND_SITES(n)							\
	static noinline bool torture_callee_##n(const void *expected_fn)	\
	{								\
		return jumpswitch_torture_echo(n) == (n) &&		\
		       expected_fn == torture_callee_##n;		\
	}								\
	static noinline bool torture_call_##n(torture_fn_t fn)		\
	{								\
		bool is_correct = fn(fn);					\
									\
		asm volatile("# " #n);					\
		return is_correct;						\
	}								\
	static noinline bool torture_tail_##n(torture_fn_t fn)		\
	{								\
		asm volatile("# " #n);					\
		return fn(fn);						\
	}

DEFINE_CALLEE_AND_SITES(0)  DEFINE_CALLEE_AND_SITES(1)  DEFINE_CALLEE_AND_SITES(2)
DEFINE_CALLEE_AND_SITES(3)  DEFINE_CALLEE_AND_SITES(4)  DEFINE_CALLEE_AND_SITES(5)
DEFINE_CALLEE_AND_SITES(6)  DEFINE_CALLEE_AND_SITES(7)  DEFINE_CALLEE_AND_SITES(8)
DEFINE_CALLEE_AND_SITES(9)  DEFINE_CALLEE_AND_SITES(10) DEFINE_CALLEE_AND_SITES(11)
DEFINE_CALLEE_AND_SITES(12) DEFINE_CALLEE_AND_SITES(13) DEFINE_CALLEE_AND_SITES(14)
DEFINE_CALLEE_AND_SITES(15) DEFINE_CALLEE_AND_SITES(16) DEFINE_CALLEE_AND_SITES(17)
DEFINE_CALLEE_AND_SITES(18) DEFINE_CALLEE_AND_SITES(19) DEFINE_CALLEE_AND_SITES(20)
DEFINE_CALLEE_AND_SITES(21) DEFINE_CALLEE_AND_SITES(22) DEFINE_CALLEE_AND_SITES(23)

static torture_fn_t callees[JUMPSWITCH_CHAIN_SLOTS];

#define LIST_CALLEE(n)	(callees[n] = torture_callee_##n)

static bool torture_sleeper(const void *expected_fn)
{
	schedule_timeout_uninterruptible(1);
	return expected_fn == torture_sleeper;
}

static void check_result(bool is_correct)
{
	if (!is_correct && atomic_long_inc_return(&wrong_calls) == 1)
		pr_err("a site called the wrong function, or returned to the wrong caller\n");
}

/* In each phase, site n has a hot target of its own, and n colder ones. */
static torture_fn_t select_callee(unsigned int site, unsigned int turn)
{
	unsigned int hot = hash_32(jiffies / PHASE_JIFFIES + site, 16);

	return callees[(hot + (turn % 4 ? 0 : turn / 4 % (site + 1))) % ARRAY_SIZE(callees)];
}

#define RUN_SITES(n, fn, turn) do {					\
	check_result(torture_call_##n((fn) ?: select_callee(n, turn)));			\
	check_result(torture_tail_##n((fn) ?: select_callee(n, turn)));			\
} while (0)

static noinline void run_sites(torture_fn_t fn, unsigned int turn)
{
	JUMPSWITCH_UNROLL(RUN_SITES, fn, turn);
	atomic_long_inc(&rounds);
}

void jumpswitch_torture_call(torture_fn_t fn)
{
	run_sites(fn, 0);
}
EXPORT_SYMBOL_GPL(jumpswitch_torture_call);

DEFINE_STATIC_SRCU(callback_srcu);
static torture_fn_t callback;

void jumpswitch_torture_set_callback(torture_fn_t fn)
{
	WRITE_ONCE(callback, fn);
	synchronize_srcu(&callback_srcu);
}
EXPORT_SYMBOL_GPL(jumpswitch_torture_set_callback);

static noinline int torture_thread(void *number)
{
	unsigned int turn;
	int idx;

	/*
	 * Leave the worker and the shell their share. Every other thread has the
	 * lowest priority, so that it stays preempted for a whole commit.
	 */
	set_user_nice(current, (long)number % 2 ? MAX_NICE : 10);

	for (turn = 0; !kthread_should_stop(); turn++) {
		run_sites(NULL, turn);

		idx = srcu_read_lock(&callback_srcu);
		if (turn % 16 == 0)
			run_sites(READ_ONCE(callback), turn);
		srcu_read_unlock(&callback_srcu, idx);

		if (turn % 256 == 0)
			check_result(torture_call_0(torture_sleeper));
		cond_resched_tasks_rcu_qs();
	}
	return 0;
}

static struct task_struct *threads[NR_THREADS];
static struct hrtimer timer;

static bool is_stub(unsigned long ip)
{
	char name[KSYM_SYMBOL_LEN];

	sprint_symbol_no_offset(name, ip);
	return str_has_prefix(name, "__jumpswitch");
}

/*
 * The trace of an interrupted stub must not break off there, or in this module.
 * It may elsewhere: Linux cannot unwind an ftrace trampoline that it is freeing.
 */
static void check_unwind(struct pt_regs *regs)
{
	unsigned long entries[32], last;
	unsigned int nr;

	if (!is_stub(instruction_pointer(regs)) || kthread_func(current) != torture_thread ||
	    in_serving_softirq())
		return;

	nr = stack_trace_save(entries, ARRAY_SIZE(entries), 0);
	if (!nr || nr == ARRAY_SIZE(entries))
		return;

	last = entries[nr - 1];
	if ((is_stub(last) || within_module(last, THIS_MODULE)) &&
	    atomic_long_inc_return(&bad_unwinds) == 1)
		pr_err("a stack trace breaks off at %pS\n", (void *)last);
}

static enum hrtimer_restart torture_timer(struct hrtimer *unused)
{
	run_sites(NULL, jiffies);
	check_unwind(get_irq_regs());
	hrtimer_forward_now(&timer, TIMER_NS);
	return HRTIMER_RESTART;
}

static void stop_threads(void)
{
	unsigned int i;

	for (i = 0; i < NR_THREADS && threads[i]; i++)
		kthread_stop(threads[i]);
}

static int __init torture_init(void)
{
	struct task_struct *thread;
	unsigned int i;

	JUMPSWITCH_UNROLL(LIST_CALLEE);

	for (i = 0; i < NR_THREADS; i++) {
		thread = kthread_run(torture_thread, (void *)(long)i, "js_torture/%u", i);
		if (IS_ERR(thread)) {
			stop_threads();
			return PTR_ERR(thread);
		}
		threads[i] = thread;
	}

	hrtimer_setup(&timer, torture_timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_HARD);
	hrtimer_start(&timer, TIMER_NS, HRTIMER_MODE_REL_HARD);
	return 0;
}
module_init(torture_init);

static void __exit torture_exit(void)
{
	hrtimer_cancel(&timer);
	stop_threads();
}
module_exit(torture_exit);

MODULE_DESCRIPTION("Torture test for JumpSwitches");
MODULE_LICENSE("GPL");
