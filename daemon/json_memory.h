/** @file
 * jansson drops a character that it has no memory for, and reports other failed allocations as bad
 * syntax. So its allocations wait for a shortage to pass. */
#ifndef TS_JSON_MEMORY_H
#define TS_JSON_MEMORY_H

/** Call it before any thread starts. */
void ts_json_memory_init(void);

#endif
