// SPDX-License-Identifier: GPL-2.0-only
/*
 * The QEMU transport. The job is a second read-only disk. Each channel is a separate debug
 * console, which receives no kernel messages. Neither uses an interrupt or a host thread,
 * so runs are deterministic.
 */
#include <stdlib.h>
#include <sys/io.h>
#include <sys/reboot.h>
#include <unistd.h>

#include "agent.h"

#define DEBUGCON_BASE_PORT	0xe9
#define PVPANIC_PORT		0xeb

static void write_port(unsigned short port, const char *bytes, size_t size)
{
	/* Children would inherit the I/O bitmap, and pay for it in each context switch. */
	ioperm(port, 1, 1);
	outsb(port, bytes, size);
	ioperm(port, 1, 0);
}

/* Send a pvpanic event. QEMU ignores it unless the host has asked for pauses. */
void qemu_pause_machine(void)
{
	static const char panic_event = 1;

	write_port(PVPANIC_PORT, &panic_event, 1);
}

/* The sleep lets the other CPUs go idle: a CPU that was spinning on this one would never pause. */
static void signal_snapshot_point(void)
{
	sleep_until(get_time_ns() + 50 * NSEC_PER_MSEC);
	qemu_pause_machine();
}

/* The boot parameter job= names the disk, which may be probed later than the root disk. */
static FILE *qemu_open_job(void)
{
	const char *disk_path = getenv("job") ?: "";

	for (int retries = 100; retries && access(disk_path, F_OK); retries--)
		sleep_until(get_time_ns() + 10 * NSEC_PER_MSEC);
	signal_snapshot_point();
	return fopen(disk_path, "re");
}

static void qemu_send_bytes(enum channel channel, const char *bytes, size_t size)
{
	write_port(DEBUGCON_BASE_PORT + channel, bytes, size);
}

static void qemu_shut_down(void)
{
	/* QEMU runs with -no-reboot. */
	reboot(RB_AUTOBOOT);
}

const struct transport qemu_transport = {
	.open_job	= qemu_open_job,
	.send_bytes	= qemu_send_bytes,
	.emit_mark	= mark,
	.shut_down	= qemu_shut_down,
};
