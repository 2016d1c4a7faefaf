/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _JUMPSWITCH_TORTURE_H
#define _JUMPSWITCH_TORTURE_H

/* A callee returns whether it is @expected_fn. */
typedef bool (*torture_fn_t)(const void *expected_fn);

/* Set an additional callee, or remove it with NULL. Waits for calls to the previous one. */
void jumpswitch_torture_set_callback(torture_fn_t fn);

/* Return @value. A caller that gets another value was the target of a wrong return. */
unsigned long jumpswitch_torture_echo(unsigned long value);

/* Call @fn from the torture's own sites, and count the outcome. */
void jumpswitch_torture_call(torture_fn_t fn);

#endif /* _JUMPSWITCH_TORTURE_H */
