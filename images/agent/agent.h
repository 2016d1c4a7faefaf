/* SPDX-License-Identifier: GPL-2.0-only */
/* The agent is the guest's init. It runs one job, reports the result, and shuts down. */
#ifndef AGENT_H
#define AGENT_H

#include <stdio.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "../mark.h"

#define ARRAY_SIZE(array)	(sizeof(array) / sizeof((array)[0]))
#define __printf(format_index, first_index) \
	__attribute__((format(printf, format_index, first_index)))

#define NSEC_PER_MSEC	1000000L
#define NSEC_PER_SEC	1000000000L

#define MAX_CPUS	16
#define ANY_CPU		(-1)
#define MEASURED_CPU	0
#define CLIENT_CPU	1

enum channel { CHANNEL_REPORT, CHANNEL_OUTPUT };

/*
 * The operations that differ between QEMU and gem5, in the order of first use.
 * @init, @prepare_job and @finish_warmup may be NULL.
 */
struct transport {
	void (*init)(void);
	FILE *(*open_job)(void);
	void (*prepare_job)(void);
	void (*send_bytes)(enum channel channel, const char *bytes, size_t size);
	void (*finish_warmup)(void);
	void (*emit_mark)(enum mark kind);
	void (*shut_down)(void);
};

extern const struct transport *transport, gem5_transport, qemu_transport;

/* qemu.c */
void qemu_pause_machine(void);

/* report.c */
__printf(1, 2) void report_event(const char *format, ...);
char *quote_json_string(const char *string);
char *format_json_array(const long values[], int count);
[[noreturn]] void finish_job(void);
[[noreturn]] __printf(1, 2) void fail_job(const char *format, ...);

/* output.c */
void output_init(void);
void output_set_truncation(bool is_enabled);
void output_set_deferral(bool is_enabled);
void output_poll(void);
long output_flush(void);

/* console.c */
void console_defer_messages(void);
void console_print_deferred(void);

/* environment.c */
void environment_init(void);
void environment_set_variables(void);

/* state.c */
void state_save(void);
void state_restore(void);

/* servers.c */
void servers_scan(void);
bool is_server_file(const struct stat *status);

/* ipc.c */
void ipc_save(void);
void ipc_restore(void);

/* system.c */
__printf(1, 2) char *format_string(const char *format, ...);
char *read_file(const char *path);
void write_file(const char *path, const char *content);
long get_time_ns(void);
void sleep_until(long deadline_ns);
void pin_to_cpu(int cpu);
void *grow_array(void *array, size_t count, size_t element_size);
size_t list_user_processes(pid_t **pids);
int compare_file_ids(const void *left, const void *right);

/* job.c */
void job_unpack(void);
char *job_get_string(const char *key);
long job_get_number(const char *key);

/* process.c */
struct process {
	pid_t pid;
	int pidfd;
};

enum shell {
	SHELL_SCRIPT,	/* busybox's sh -e */
	SHELL_STATIC,	/* the same with pipefail; LD_PRELOAD does not affect it */
	SHELL_BASH,	/* bash -e with pipefail */
};

struct process process_start(enum shell shell, const char *script, int cpu, int tap_fd);
struct process process_start_stopped(const char *script, int cpu);
bool process_wait_readable(struct process process, int fd);
int process_wait(struct process process);
int process_wait_tree(struct process process);
void require_success(const char *step, int status);

/* driver.c */
struct driver {
	const char *command;
	int cpu;
	bool is_plain;		/* each operation is one run of the command */
	int tap_fd;		/* the tap's socket, or -1 if each run restarts the command */
	bool is_prepared;	/* @process is the stopped shell of the next run */
	struct process process;
	long elapsed_ns;	/* duration of the last run, unless the command is tapped */
	long total_ns;		/* the sum of @elapsed_ns */
	long call_count;	/* from the last tap_status */
	bool is_exiting;	/* from the last tap_status */
};

int get_measured_cpu(void);
void wait_until_idle(void);
void driver_start(struct driver *driver, const char *command);
void driver_prepare(struct driver *driver, long op_count);
long driver_run(struct driver *driver, long op_count, enum mark start_mark, enum mark end_mark);
void driver_finish(struct driver *driver);

/* learning.c */
void learning_restart(void);
bool learning_is_active(void);
void learning_wait_for_epoch(void);
void learning_finish_round(void);
long learning_get_counter(const char *name);

/* layout.c */
void layout_report(void);

/* programs.c */
void programs_report(void);

/* counters.c */
void counters_open(int cpu_count);
void counters_interrupt_cpus(void);
void counters_start(void);
char *counters_stop(void);
void counters_report_idle(void);

/* usage.c */
void usage_init(int cpu_count);
void usage_begin_interval(void);
void usage_end_interval(void);

/* measure.c */
void measure_workload(void);

#endif
