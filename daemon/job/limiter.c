#include "daemon/job/limiter.h"

#include <sys/queue.h>

static const struct {
	const char *noun, *flag;
} resources[TS_RESOURCE_COUNT] = {
	[TS_CONNECTIONS] = { "connections", "--max-connections" },
	[TS_BODY_BYTES] = { "memory for request bodies", "--body-memory-limit" },
	[TS_LONG_JOBS] = { "long jobs", "--max-jobs" },
};

struct ts_account {
	LIST_ENTRY(ts_account) siblings;
	struct ts_limiter *limiter;
	size_t openers;
	uint64_t held[TS_RESOURCE_COUNT];
	bool is_unauthenticated;
	char name[];
};

struct ts_limiter {
	pthread_mutex_t lock;
	LIST_HEAD(, ts_account) accounts;
	struct ts_resource_usage usage[TS_RESOURCE_COUNT];
	struct ts_fair_queue long_jobs;
};

struct ts_error *ts_limiter_create(const uint64_t limits[TS_RESOURCE_COUNT],
				   struct ts_limiter **ret)
{
	struct ts_limiter *limiter = calloc(1, sizeof(*limiter));
	if (!limiter)
		return &ts_enomem;
	pthread_mutex_init(&limiter->lock, NULL);
	ts_fair_queue_init(&limiter->long_jobs, limits[TS_LONG_JOBS], TS_RESERVE_HALF);
	for (size_t i = 0; i < TS_RESOURCE_COUNT; i++)
		limiter->usage[i].limit = limits[i];
	*ret = limiter;
	return NULL;
}

void ts_limiter_destroy(struct ts_limiter *limiter)
{
	free(limiter);
}

struct ts_account *ts_account_open(struct ts_limiter *limiter, const char *name)
{
	TS_HOLD(&limiter->lock);
	struct ts_account *account = LIST_FIRST(&limiter->accounts);
	while (account && strcmp(account->name, name) != 0)
		account = LIST_NEXT(account, siblings);
	if (!account) {
		size_t size = strlen(name) + 1;
		if (!(account = calloc(1, sizeof(*account) + size)))
			return NULL;
		account->limiter = limiter;
		memcpy(account->name, name, size);
		LIST_INSERT_HEAD(&limiter->accounts, account, siblings);
	}
	account->openers++;
	return account;
}

void ts_account_close(struct ts_account *account)
{
	if (!account)
		return;
	TS_HOLD(&account->limiter->lock);
	if (--account->openers)
		return;
	LIST_REMOVE(account, siblings);
	free(account);
}

const char *ts_account_name(const struct ts_account *account)
{
	return account->name;
}

static uint64_t larger_half(uint64_t amount)
{
	return amount - amount / 2;
}

uint64_t ts_account_ceiling(const struct ts_account *account, enum ts_resource resource)
{
	return larger_half(account->limiter->usage[resource].limit);
}

static bool try_to_take(struct ts_account *account, enum ts_resource resource, uint64_t amount)
{
	struct ts_resource_usage *usage = &account->limiter->usage[resource];
	uint64_t *held = &account->held[resource], of_others = usage->used - *held;
	if (*held + amount > larger_half(usage->limit - of_others))
		return false;
	*held += amount;
	usage->used += amount;
	return true;
}

static struct ts_error *refusal(enum ts_resource resource, bool holds_some)
{
	if (holds_some)
		return ts_error_format(TS_ERROR_BUSY,
				       "you hold your whole share of the daemon's %s; try again "
				       "with fewer at once, or raise its %s",
				       resources[resource].noun, resources[resource].flag);
	return ts_error_format(TS_ERROR_OVERLOADED,
			       "the daemon is at its limit of %s; try again, or raise its %s",
			       resources[resource].noun, resources[resource].flag);
}

struct ts_error *ts_account_take(struct ts_account *account, enum ts_resource resource,
				 uint64_t amount)
{
	TS_HOLD(&account->limiter->lock);
	return try_to_take(account, resource, amount) ? NULL
						      : refusal(resource, account->held[resource]);
}

static uint64_t held_unauthenticated(const struct ts_limiter *limiter, enum ts_resource resource)
{
	uint64_t sum = 0;
	for (const struct ts_account *account = LIST_FIRST(&limiter->accounts); account;
	     account = LIST_NEXT(account, siblings))
		sum += account->is_unauthenticated ? account->held[resource] : 0;
	return sum;
}

struct ts_error *ts_account_take_unauthenticated(struct ts_account *account,
						 enum ts_resource resource, uint64_t amount)
{
	TS_HOLD(&account->limiter->lock);
	account->is_unauthenticated = true;
	const struct ts_resource_usage *usage = &account->limiter->usage[resource];
	uint64_t held = held_unauthenticated(account->limiter, resource);
	uint64_t room = usage->limit - (usage->used - held);
	if (held + amount <= room - (room / 4) && try_to_take(account, resource, amount))
		return NULL;
	return refusal(resource, account->held[resource]);
}

void ts_account_give_back(struct ts_account *account, enum ts_resource resource, uint64_t amount)
{
	if (!amount)
		return;
	TS_HOLD(&account->limiter->lock);
	account->held[resource] -= amount;
	account->limiter->usage[resource].used -= amount;
}

struct ts_error *ts_account_start_long_job(struct ts_account *account, int64_t deadline,
					   struct ts_ticket *ticket)
{
	struct ts_fair_queue *queue = &account->limiter->long_jobs;
	*ticket = (struct ts_ticket){ .caller = account->name, .deadline = deadline };
	if (ts_fair_queue_wait(queue, ticket))
		return NULL;
	return refusal(TS_LONG_JOBS, ts_fair_queue_running(queue, account->name));
}

struct ts_resource_usage ts_limiter_usage(struct ts_limiter *limiter, enum ts_resource resource)
{
	if (resource == TS_LONG_JOBS)
		return (struct ts_resource_usage){ ts_fair_queue_running(&limiter->long_jobs, NULL),
						   limiter->usage[resource].limit,
						   ts_fair_queue_waiting(&limiter->long_jobs) };
	TS_HOLD(&limiter->lock);
	return limiter->usage[resource];
}
