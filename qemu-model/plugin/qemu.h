/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Declarations of everything that the plugin uses from QEMU 7.2, 10.0 or 11.1, as selected
 * by QEMU_MAJOR. Debian packages no header for them.
 */
#ifndef PLUGIN_QEMU_H
#define PLUGIN_QEMU_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

/* The plugin API. */

#if QEMU_MAJOR == 7
#define QEMU_PLUGIN_VERSION	1
#elif QEMU_MAJOR == 10
#define QEMU_PLUGIN_VERSION	4
#elif QEMU_MAJOR == 11
#define QEMU_PLUGIN_VERSION	7
#else
#error "QEMU_MAJOR must be 7, 10 or 11"
#endif

#define QEMU_PLUGIN_EXPORT	__attribute__((visibility("default")))
#define QEMU_PLUGIN_CB_R_REGS	1

typedef uint64_t qemu_plugin_id_t;

struct qemu_plugin_tb;
struct qemu_plugin_insn;

struct qemu_info {
	const char *target_name;
	int min_version, version;
	bool system_emulation;
	int smp_vcpus, max_vcpus;
};

QEMU_PLUGIN_EXPORT extern int qemu_plugin_version;
QEMU_PLUGIN_EXPORT int qemu_plugin_install(qemu_plugin_id_t id, const struct qemu_info *info,
					   int argc, char **argv);

/* A plugin's global callbacks, with the same signatures in every version. Any may be NULL. */
struct qemu_callbacks {
	void (*init_vcpu)(unsigned int vcpu);
	void (*translate_block)(struct qemu_plugin_tb *tb);
	void (*flush_code_cache)(void);
	void (*exit)(void);
};

void qemu_register_callbacks(qemu_plugin_id_t id, struct qemu_callbacks callbacks);

void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_plugin_tb *tb,
					  void (*cb)(unsigned int vcpu, void *data),
					  int flags, void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(struct qemu_plugin_insn *insn,
					    void (*cb)(unsigned int vcpu, void *data),
					    int flags, void *data);

size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb *tb);
uint64_t qemu_plugin_tb_vaddr(const struct qemu_plugin_tb *tb);
struct qemu_plugin_insn *qemu_plugin_tb_get_insn(const struct qemu_plugin_tb *tb, size_t index);
size_t qemu_plugin_insn_size(const struct qemu_plugin_insn *insn);

#define QEMU_MAX_INSN_SIZE	16

#if QEMU_MAJOR == 7
const void *qemu_plugin_insn_data(const struct qemu_plugin_insn *insn);
#else
size_t qemu_plugin_insn_data(const struct qemu_plugin_insn *insn, void *buffer, size_t size);
#endif

/* Copy the bytes of @insn to @code, and return their number. */
static inline size_t qemu_copy_insn_bytes(const struct qemu_plugin_insn *insn,
					  uint8_t code[QEMU_MAX_INSN_SIZE])
{
#if QEMU_MAJOR == 7
	size_t size = MIN(qemu_plugin_insn_size(insn), QEMU_MAX_INSN_SIZE);

	memcpy(code, qemu_plugin_insn_data(insn), size);
	return size;
#else
	return qemu_plugin_insn_data(insn, code, QEMU_MAX_INSN_SIZE);
#endif
}

/*
 * QEMU internals. A QEMU that is built with module support, as Debian's is, exports them.
 * With any other build, the plugin fails to load and the error names the missing symbol.
 */

struct CPUState;
struct CPUX86State;
struct QemuCond;
struct QemuMutex;

struct GByteArray {
	uint8_t *data;
	unsigned int len;
};

struct Notifier {
	void (*notify)(struct Notifier *notifier, void *data);
	struct Notifier *next, **previous;
};

struct GByteArray *g_byte_array_new(void);
void g_byte_array_unref(struct GByteArray *array);

extern thread_local struct CPUState *current_cpu __attribute__((tls_model("initial-exec")));
extern int use_icount;

struct CPUState *qemu_get_cpu(int index);
bool qemu_cpu_is_self(struct CPUState *cpu);
void cpu_exit(struct CPUState *cpu);
int cpu_memory_rw_debug(struct CPUState *cpu, uint64_t address, void *buffer, size_t size,
			bool is_write);
void cpu_x86_update_cr3(struct CPUX86State *env, uint64_t value);
void tlb_flush(struct CPUState *cpu);
int x86_cpu_gdb_read_register(struct CPUState *cpu, struct GByteArray *value, int gdb_number);
int x86_cpu_gdb_write_register(struct CPUState *cpu, uint8_t *value, int gdb_number);
int qemu_shutdown_requested_get(void);
void rcu_add_force_rcu_notifier(struct Notifier *notifier);
void rcu_remove_force_rcu_notifier(struct Notifier *notifier);
void qemu_mutex_unlock_impl(struct QemuMutex *mutex, const char *file, int line);

#if QEMU_MAJOR >= 11
void physical_memory_read(uint64_t address, void *buffer, uint64_t size);
#else
void cpu_physical_memory_rw(uint64_t address, void *buffer, uint64_t size, bool is_write);

static inline void physical_memory_read(uint64_t address, void *buffer, uint64_t size)
{
	cpu_physical_memory_rw(address, buffer, size, false);
}
#endif

/* The hooks of QEMU's lock profiler. */
#if QEMU_MAJOR == 7
#define bql_mutex_lock_func	qemu_bql_mutex_lock_func
#endif
extern void (*bql_mutex_lock_func)(struct QemuMutex *mutex, const char *file, int line);
extern void (*qemu_cond_wait_func)(struct QemuCond *cond, struct QemuMutex *mutex,
				   const char *file, int line);

#endif
