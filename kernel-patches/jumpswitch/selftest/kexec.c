// SPDX-License-Identifier: GPL-2.0-only
/* kexec BZIMAGE CMDLINE: boot another kernel. */
#include <err.h>
#include <fcntl.h>
#include <linux/kexec.h>
#include <string.h>
#include <sys/reboot.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	int kernel_fd;

	if (argc != 3)
		errx(2, "usage: kexec BZIMAGE CMDLINE");

	kernel_fd = open(argv[1], O_RDONLY);
	if (kernel_fd < 0)
		err(1, "%s", argv[1]);
	if (syscall(SYS_kexec_file_load, kernel_fd, -1, strlen(argv[2]) + 1, argv[2],
		    KEXEC_FILE_NO_INITRAMFS))
		err(1, "kexec_file_load");

	reboot(RB_KEXEC);
	err(1, "reboot");
}
