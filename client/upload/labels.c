#include "client/upload/labels.h"

/* clang-format off */
const struct ts_flag ts_label_flags[] = {
	{ "label", 0, "KEY=VALUE", "says which build this is, for list and delete", TS_JOB_LIST },
	{ "exempt", 0, NULL, "keep that build beyond the daemon's --retention", TS_JOB },
	{ 0 },
};
/* clang-format on */
