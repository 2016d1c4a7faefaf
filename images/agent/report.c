// SPDX-License-Identifier: GPL-2.0-only
/* The report to the host, in JSON Lines: one object per event. */
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent.h"

/* Send one event. @format produces the members of its JSON object. */
void report_event(const char *format, ...)
{
	char *members, *line;
	va_list args;

	va_start(args, format);
	if (vasprintf(&members, format, args) < 0)
		abort();
	va_end(args);

	line = format_string("{%s}\n", members);
	transport->send_bytes(CHANNEL_REPORT, line, strlen(line));
	free(line);
	free(members);
}

char *quote_json_string(const char *string)
{
	char *quoted;
	size_t size;
	FILE *stream = open_memstream(&quoted, &size);

	fputc('"', stream);
	for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
		if (*c < ' ' || *c == '"' || *c == '\\')
			fprintf(stream, "\\u%04x", *c);
		else
			fputc(*c, stream);
	}
	fputc('"', stream);
	fclose(stream);
	return quoted;
}

char *format_json_array(const long values[], int count)
{
	char *elements = "";

	for (int i = 0; i < count; i++)
		elements = format_string("%s%s%ld", elements, i ? ", " : "", values[i]);
	return format_string("[%s]", elements);
}

void finish_job(void)
{
	console_print_deferred();
	output_flush();
	report_event("\"event\": \"done\", \"taint\": %ld",
		     atol(read_file("/proc/sys/kernel/tainted")));
	transport->shut_down();
	_exit(1);
}

void fail_job(const char *format, ...)
{
	char message[512];
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);

	report_event("\"event\": \"failure\", \"message\": %s", quote_json_string(message));
	finish_job();
}
