// SPDX-License-Identifier: GPL-2.0-only
/*
 * The paths pass kernel buffers to system calls, so these are plain copies. That
 * also resembles x86 more than UML's own versions do, which walk page tables.
 */
#include <linux/uaccess.h>

unsigned long raw_copy_from_user(void *to, const void __user *from, unsigned long n)
{
	memcpy(to, (__force const void *)from, n);
	return 0;
}

unsigned long raw_copy_to_user(void __user *to, const void *from, unsigned long n)
{
	memcpy((__force void *)to, from, n);
	return 0;
}

unsigned long __clear_user(void __user *mem, unsigned long len)
{
	memset((__force void *)mem, 0, len);
	return 0;
}

long strncpy_from_user(char *dst, const char __user *src, long count)
{
	long length = strscpy(dst, (__force const char *)src, count);

	return length < 0 ? count : length;
}

long strnlen_user(const char __user *str, long len)
{
	return strnlen((__force const char *)str, len) + 1;
}
