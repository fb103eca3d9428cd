/** @file
 * The flags that say which build an upload belongs to. */
#ifndef TS_UPLOAD_LABELS_H
#define TS_UPLOAD_LABELS_H

#include "client/arguments.h"

/** `--label` and `--exempt`. */
extern const struct ts_flag ts_label_flags[];

#endif
