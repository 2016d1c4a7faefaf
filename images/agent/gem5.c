// SPDX-License-Identifier: GPL-2.0-only
/* The gem5 transport. gem5 takes one checkpoint after the boot and another after the warm-up. */
#include <linux/random.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "../gem5.h"
#include "agent.h"

/* Signal codes above the marks request a checkpoint; see gem5-configs/simulate.py. */
enum stage { STAGE_BOOTED = MARK_END + 1, STAGE_WARM };

/* Must match the call count in the harness's predictor check, gem5/predictor_check.py. */
#define PREDICTOR_CHECK_CALLS	1000

#define CLOCKSOURCE_PATH "/sys/devices/system/clocksource/clocksource0/current_clocksource"

static char *ops_base;

/* The KVM CPU continues briefly after a signal, so spin until the checkpoint is restored. */
static void request_checkpoint(enum stage stage)
{
	gem5_send_signal(ops_base, stage);
	while (gem5_call_op(ops_base, GEM5_INIT_PARAM, 0, 0, 0, 0) < stage)
		;
}

static ssize_t read_job(void *cookie, char *buffer, size_t size)
{
	static long offset;
	long read_size;

	(void)cookie;
	memset(buffer, 0, size);
	read_size = gem5_call_op(ops_base, GEM5_READ_FILE, (long)buffer, size, offset, 0);
	offset += read_size;
	return read_size;
}

static void gem5_init(void)
{
	ops_base = gem5_map_ops();
	if (!ops_base) {
		/* Print to the console: the report channel needs the mapping. */
		perror("cannot map gem5's m5ops range from /dev/mem (requires CONFIG_DEVMEM)");
		_exit(1);
	}
}

/* Linux continues without a CPU that does not start. Such a boot must not be checkpointed. */
static void check_cpus_online(void)
{
	long online_count = sysconf(_SC_NPROCESSORS_ONLN);
	long cpu_count = sysconf(_SC_NPROCESSORS_CONF);

	if (online_count != cpu_count)
		fail_job("only %ld of the guest's %ld CPUs started", online_count, cpu_count);
}

static FILE *gem5_open_job(void)
{
	check_cpus_online();
	request_checkpoint(STAGE_BOOTED);
	/* The TSCs in the checkpoint are synchronized, so cancel clocksource=jiffies. */
	write_file(CLOCKSOURCE_PATH, "\n");
	return fopencookie(NULL, "r", (cookie_io_functions_t){ .read = read_job });
}

/*
 * Seed the kernel's entropy pool. gem5 has no RDRAND, so the first getrandom() would
 * otherwise spin for hours of host time.
 */
static void gem5_prepare_job(void)
{
	struct {
		struct rand_pool_info info;
		char seed[32];
	} pool = {
		.info = { .entropy_count = 8 * sizeof(pool.seed), .buf_size = sizeof(pool.seed) },
	};
	int fd = open("/dev/random", O_WRONLY | O_CLOEXEC);

	snprintf(pool.seed, sizeof(pool.seed), "%s", getenv("SEED") ?: "");
	if (ioctl(fd, RNDADDENTROPY, &pool))
		fail_job("cannot add SEED='%s' to the entropy pool of /dev/random: %m", pool.seed);
	close(fd);
	setenv("TAP_GEM5", "1", 1);
}

static void gem5_send_bytes(enum channel channel, const char *bytes, size_t size)
{
	static long offsets[2];
	char file_name[16];

	strcpy(file_name, channel == CHANNEL_REPORT ? "report.log" : "output.log");
	offsets[channel] += gem5_call_op(ops_base, GEM5_WRITE_FILE, (long)bytes, size,
					 offsets[channel], (long)file_name);
}

static void gem5_emit_mark(enum mark kind)
{
	if (kind != MARK_NONE)
		gem5_send_signal(ops_base, kind);
}

[[gnu::noipa]] static void do_nothing(void)
{
}

/* After the checkpoint, the O3 CPU runs a loop of calls that tests its branch predictors. */
static void gem5_finish_warmup(void)
{
	request_checkpoint(STAGE_WARM);
	for (int i = 0; i < PREDICTOR_CHECK_CALLS; i++)
		do_nothing();
	gem5_emit_mark(MARK_SAMPLE);
}

static void gem5_shut_down(void)
{
	gem5_call_op(ops_base, GEM5_EXIT, 0, 0, 0, 0);
	pause();
}

const struct transport gem5_transport = {
	.init		= gem5_init,
	.open_job	= gem5_open_job,
	.prepare_job	= gem5_prepare_job,
	.send_bytes	= gem5_send_bytes,
	.emit_mark	= gem5_emit_mark,
	.finish_warmup	= gem5_finish_warmup,
	.shut_down	= gem5_shut_down,
};
