#include "client/command.h"

struct ts_error *ts_command_check_operands(const struct ts_command *command,
					   const struct ts_arguments *arguments)
{
	if (arguments->operand_count < command->min_operands)
		return ts_error_format(TS_ERROR_BAD_OPTION, "%s is missing", command->operand);
	if (arguments->operand_count > command->max_operands)
		return ts_error_format(TS_ERROR_BAD_OPTION, "'%s' is one argument too many",
				       arguments->operands[command->max_operands]);
	return NULL;
}
