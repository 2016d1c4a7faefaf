// SPDX-License-Identifier: GPL-2.0-only
/* Paths through sockets. Loopback delivery is synchronous, so no system call blocks. */
#include <linux/if.h>
#include <linux/in.h>
#include <linux/netfilter/x_tables.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>

#include <net/netfilter/nf_conntrack.h>

#include "bench.h"

#define MESSAGE_BYTES	64
#define FILE_BYTES	1024
#define SERVER_PORT	80

static struct sockaddr_in server_address = {
	.sin_family	= AF_INET,
	.sin_port	= cpu_to_be16(SERVER_PORT),
	.sin_addr	= { cpu_to_be32(INADDR_LOOPBACK) },
};

static int client, server, listener, file;

/* Move to a new network namespace, so that no path inherits another's hooks or sockets. */
static struct net *enter_network(void)
{
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	struct net *net;

	SYSCALL(unshare, CLONE_NEWNET);
	SYSCALL(ioctl, SYSCALL(socket, AF_INET, SOCK_DGRAM, 0), SIOCSIFFLAGS, (long)&request);

	/* Keep the namespace, or a worker would free it during the next path. */
	net = get_net(current->nsproxy->net_ns);

	/* Time has stopped, so a socket in TIME-WAIT would never expire. */
	net->ipv4.tcp_death_row.sysctl_max_tw_buckets = 0;
	/* Nor would a tracked connection, unless the next one replaces it. */
	net->ipv4.ip_local_ports.range[1] = net->ipv4.ip_local_ports.range[0];
	return net;
}

static int bind_server(int type)
{
	int fd = SYSCALL(socket, AF_INET, type, 0);

	SYSCALL(bind, fd, (struct sockaddr *)&server_address, sizeof(server_address));
	return fd;
}

static int connect_client(int type)
{
	int fd = SYSCALL(socket, AF_INET, type, 0);

	SYSCALL(connect, fd, (struct sockaddr *)&server_address, sizeof(server_address));
	return fd;
}

static void transfer(int from, int to, size_t size)
{
	bench_check_result(SYSCALL(sendto, from, bench_buffer, size, 0, NULL, 0), size);
	bench_check_result(SYSCALL(recvfrom, to, bench_buffer, size, 0, NULL, NULL), size);
}

static void send_message(void)
{
	transfer(client, server, MESSAGE_BYTES);
}

static void create_unix_pair(int type)
{
	int fds[2];

	SYSCALL(socketpair, AF_UNIX, type, 0, fds);
	client = fds[0];
	server = fds[1];
}

static void set_up_unix(void)
{
	create_unix_pair(SOCK_STREAM);
}

static void set_up_udp(void)
{
	enter_network();
	server = bind_server(SOCK_DGRAM);
	client = connect_client(SOCK_DGRAM);
}

static void load_table(struct net *net, const char *name)
{
	struct xt_table *table = xt_request_find_table_lock(net, NFPROTO_IPV4, name);

	bench_check_result(PTR_ERR_OR_ZERO(table), 0);
	xt_table_unlock(table);
}

/* Register the hooks of connection tracking, and of two tables that accept every packet. */
static void enable_netfilter(void)
{
	struct net *net = current->nsproxy->net_ns;

	bench_check_result(nf_ct_netns_get(net, NFPROTO_IPV4), 0);
	load_table(net, "filter");
	load_table(net, "mangle");
}

static void set_up_netfilter(void)
{
	set_up_udp();
	enable_netfilter();
}

static void set_up_listener(void)
{
	enter_network();
	listener = bind_server(SOCK_STREAM);
	SYSCALL(listen, listener, 1);
}

static void open_connection(void)
{
	client = connect_client(SOCK_STREAM);
	server = SYSCALL(accept, listener, NULL, NULL);
}

static void close_connection(void)
{
	SYSCALL(close, client);
	SYSCALL(close, server);
}

void bench_set_up_tcp(void)
{
	set_up_listener();
	open_connection();
}

/* A request and its response. */
void bench_run_tcp(void)
{
	transfer(client, server, MESSAGE_BYTES);
	transfer(server, client, MESSAGE_BYTES);
}

static void run_connect(void)
{
	open_connection();
	close_connection();
}

static int create_file(void)
{
	int fd;

	bench_enter_tmpfs();
	fd = SYSCALL(open, "index", O_CREAT | O_RDWR, 0600);
	SYSCALL(write, fd, bench_buffer, FILE_BYTES);
	return fd;
}

static void set_up_web_server(void)
{
	set_up_listener();
	enable_netfilter();
	create_file();
}

/* Serve a file over a new connection. */
static void run_web_server(void)
{
	int fd;

	open_connection();
	send_message();
	fd = SYSCALL(open, "index", O_RDONLY, 0);
	SYSCALL(newfstat, fd, (struct stat __user *)bench_buffer);
	bench_check_result(SYSCALL(read, fd, bench_buffer, FILE_BYTES), FILE_BYTES);
	SYSCALL(close, fd);
	transfer(server, client, FILE_BYTES);
	close_connection();
}

static void run_socketpair(void)
{
	create_unix_pair(SOCK_DGRAM);
	send_message();
	close_connection();
}

static void set_up_sendfile(void)
{
	bench_set_up_tcp();
	file = create_file();
}

static void run_sendfile(void)
{
	loff_t offset = 0;

	send_message();
	bench_check_result(SYSCALL(sendfile64, server, file, &offset, FILE_BYTES), FILE_BYTES);
	bench_check_result(SYSCALL(read, client, bench_buffer, FILE_BYTES), FILE_BYTES);
}

static void set_up_netlink(void)
{
	enter_network();
	client = SYSCALL(socket, AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
}

/* Ask for the attributes of the loopback device. */
static void run_netlink(void)
{
	struct {
		struct nlmsghdr header;
		struct ifinfomsg link;
	} request = {
		{ sizeof(request), RTM_GETLINK, NLM_F_REQUEST }, { .ifi_index = LOOPBACK_IFINDEX }
	};

	SYSCALL(write, client, (char *)&request, sizeof(request));
	SYSCALL(read, client, bench_buffer, PAGE_SIZE);
	bench_check_result(((struct nlmsghdr *)bench_buffer)->nlmsg_type, RTM_NEWLINK);
}

static void set_up_filtered_udp(void)
{
	set_up_netfilter();
	bench_filters = BENCH_FILTERS_SLOTS;
}

const struct bench_path bench_network_paths[] = {
	{ "unix",	set_up_unix,		send_message },
	{ "udp",	set_up_udp,		send_message },
	{ "netfilter",	set_up_netfilter,	send_message },
	{ "tcp",	bench_set_up_tcp,	bench_run_tcp },
	{ "connect",	set_up_listener,	run_connect },
	{ "web-server",	set_up_web_server,	run_web_server },
	{ "socketpair",	NULL,			run_socketpair,	.is_held_out = true },
	{ "sendfile",	set_up_sendfile,	run_sendfile,	.is_held_out = true },
	{ "netlink",	set_up_netlink,		run_netlink,	.is_held_out = true },
	{ "filtered-udp", set_up_filtered_udp,	send_message,	.is_held_out = true },
	{ }
};
