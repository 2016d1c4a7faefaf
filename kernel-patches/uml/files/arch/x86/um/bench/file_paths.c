// SPDX-License-Identifier: GPL-2.0-only
/* Paths through files, directories and pipes. */
#include <linux/fs.h>
#include <linux/major.h>
#include <linux/net.h>
#include <linux/poll.h>

#include <uapi/linux/eventpoll.h>

#include "bench.h"

#define BLOCK_BYTES	512
#define MESSAGE_BYTES	64
#define NR_POLLED	24
#define NR_LISTED	16

static int fds[2];

/* Make a new tmpfs the working directory. */
void bench_enter_tmpfs(void)
{
	SYSCALL(mkdir, "tmpfs", 0700);
	SYSCALL(mount, "none", "tmpfs", "tmpfs", 0, NULL);
	SYSCALL(chdir, "tmpfs");
}

static int open_memory_device(const char *name, unsigned int minor)
{
	SYSCALL(mknod, name, S_IFCHR | 0600, new_encode_dev(MKDEV(MEM_MAJOR, minor)));
	return SYSCALL(open, name, O_RDWR, 0);
}

static void set_up_devices(void)
{
	bench_enter_tmpfs();
	fds[0] = open_memory_device("zero", 5);
	fds[1] = open_memory_device("null", 3);
}

static void run_devices(void)
{
	bench_check_result(SYSCALL(read, fds[0], bench_buffer, 1), 1);
	bench_check_result(SYSCALL(write, fds[1], bench_buffer, 1), 1);
}

static void set_up_file(void)
{
	bench_enter_tmpfs();
	fds[0] = SYSCALL(open, "file", O_CREAT | O_RDWR, 0600);
}

static void run_file(void)
{
	bench_check_result(SYSCALL(pwrite64, fds[0], bench_buffer, BLOCK_BYTES, 0), BLOCK_BYTES);
	bench_check_result(SYSCALL(pread64, fds[0], bench_buffer, BLOCK_BYTES, 0), BLOCK_BYTES);
}

static void set_up_stat(void)
{
	bench_enter_tmpfs();
	SYSCALL(mkdir, "usr", 0700);
	SYSCALL(mkdir, "usr/include", 0700);
	SYSCALL(mkdir, "usr/include/sys", 0700);
	SYSCALL(open, "usr/include/sys/types.h", O_CREAT, 0600);
}

static void run_stat(void)
{
	SYSCALL(newstat, "usr/include/sys/types.h", (struct stat __user *)bench_buffer);
}

static void run_create(void)
{
	int fd = SYSCALL(open, "file", O_CREAT | O_EXCL | O_WRONLY, 0600);

	bench_check_result(SYSCALL(write, fd, bench_buffer, BLOCK_BYTES), BLOCK_BYTES);
	SYSCALL(close, fd);
	SYSCALL(unlink, "file");
}

static void set_up_pipe(void)
{
	SYSCALL(pipe, fds);
}

static void run_pipe(void)
{
	bench_check_result(SYSCALL(write, fds[1], bench_buffer, MESSAGE_BYTES), MESSAGE_BYTES);
	bench_check_result(SYSCALL(read, fds[0], bench_buffer, MESSAGE_BYTES), MESSAGE_BYTES);
}

static struct pollfd polled[NR_POLLED];

/* Pipes and two kinds of socket take turns, so that one site has several targets. */
static void set_up_poll(void)
{
	unsigned int i;

	for (i = 0; i < NR_POLLED; i++) {
		if (i % 3 == 0)
			SYSCALL(pipe, fds);
		else
			SYSCALL(socketpair, AF_UNIX, i % 3 == 1 ? SOCK_STREAM : SOCK_DGRAM, 0, fds);
		polled[i] = (struct pollfd){ .fd = fds[0], .events = POLLIN };
	}
	SYSCALL(write, fds[1], bench_buffer, 1);
}

static void run_poll(void)
{
	bench_check_result(SYSCALL(poll, polled, NR_POLLED, 0), 1);
}

static void set_up_epoll(void)
{
	struct epoll_event event = { .events = EPOLLIN };

	fds[0] = SYSCALL(epoll_create1, 0);
	fds[1] = SYSCALL(eventfd2, 0, 0);
	SYSCALL(epoll_ctl, fds[0], EPOLL_CTL_ADD, fds[1], &event);
}

static void run_epoll(void)
{
	struct epoll_event event;
	u64 count = 1;

	SYSCALL(write, fds[1], (char *)&count, sizeof(count));
	bench_check_result(SYSCALL(epoll_wait, fds[0], &event, 1, 0), 1);
	SYSCALL(read, fds[1], (char *)&count, sizeof(count));
}

static void set_up_directory(void)
{
	char name[] = "file-a";

	for (bench_enter_tmpfs(); name[5] < 'a' + NR_LISTED; name[5]++)
		SYSCALL(close, SYSCALL(open, name, O_CREAT, 0600));
}

static void run_directory(void)
{
	int fd = SYSCALL(open, ".", O_RDONLY | O_DIRECTORY, 0);
	void *entries = bench_buffer;

	bench_check_result(SYSCALL(getdents64, fd, entries, PAGE_SIZE) > 0, true);
	bench_check_result(SYSCALL(getdents64, fd, entries, PAGE_SIZE), 0);
	SYSCALL(close, fd);
}

static void run_rename(void)
{
	SYSCALL(rename, "file", "other");
	SYSCALL(chmod, "other", 0644);
	SYSCALL(rename, "other", "file");
}

static void set_up_proc(void)
{
	bench_enter_tmpfs();
	SYSCALL(mkdir, "proc", 0700);
	SYSCALL(mount, "none", "proc", "proc", 0, NULL);
}

static void run_proc(void)
{
	int fd = SYSCALL(open, "proc/self/stat", O_RDONLY, 0);

	bench_check_result(SYSCALL(read, fd, bench_buffer, PAGE_SIZE) > 0, true);
	SYSCALL(close, fd);
}

const struct bench_path bench_file_paths[] = {
	{ "devices",	set_up_devices,	run_devices },
	{ "file",	set_up_file,	run_file },
	{ "stat",	set_up_stat,	run_stat },
	{ "create",	bench_enter_tmpfs, run_create },
	{ "pipe",	set_up_pipe,	run_pipe },
	{ "poll",	set_up_poll,	run_poll },
	{ "epoll",	set_up_epoll,	run_epoll,	.is_held_out = true },
	{ "directory",	set_up_directory, run_directory, .is_held_out = true },
	{ "rename",	set_up_file,	run_rename,	.is_held_out = true },
	{ "proc",	set_up_proc,	run_proc,	.is_held_out = true },
	{ }
};
