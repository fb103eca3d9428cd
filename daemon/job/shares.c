#include "daemon/job/shares.h"

#include <sys/queue.h>

#include "common/cancel.h"
#include "common/clock.h"
#include "common/lock.h"
#include "common/text.h"

#define MAX_STANDSTILL (10 * TS_SECOND)

static const struct {
	const char *noun, *flag;
} resources[TS_RESOURCE_COUNT] = {
	[TS_CONNECTIONS] = { "connections", "--max-connections" },
	[TS_BODY_BYTES] = { "memory for request bodies", "--body-memory-limit" },
	[TS_LONG_JOBS] = { "long jobs", "--max-jobs" },
};

struct ts_account {
	LIST_ENTRY(ts_account) siblings;
	struct ts_shares *shares;
	size_t openers;
	int64_t last_served_at; /* When one of its waiters last got a turn. */
	uint64_t held[TS_RESOURCE_COUNT];
	bool is_stranger;
	char name[];
};

struct waiter {
	TAILQ_ENTRY(waiter) queue;
	struct ts_account *account;
	enum ts_resource resource;
	uint64_t amount;
	pthread_cond_t wake;
	bool served;
};

struct ts_shares {
	pthread_mutex_t lock;
	LIST_HEAD(, ts_account) accounts;
	TAILQ_HEAD(, waiter) waiters; /* Oldest first. */
	struct ts_share_usage usage[TS_RESOURCE_COUNT];
};

struct ts_error *ts_shares_create(const uint64_t limits[TS_RESOURCE_COUNT], struct ts_shares **ret)
{
	struct ts_shares *shares = calloc(1, sizeof(*shares));
	if (!shares)
		return &ts_enomem;
	pthread_mutex_init(&shares->lock, NULL);
	TAILQ_INIT(&shares->waiters);
	for (size_t i = 0; i < TS_RESOURCE_COUNT; i++)
		shares->usage[i].limit = limits[i];
	*ret = shares;
	return NULL;
}

void ts_shares_destroy(struct ts_shares *shares)
{
	free(shares);
}

struct ts_account *ts_account_open(struct ts_shares *shares, const char *name)
{
	TS_HOLD(&shares->lock);
	struct ts_account *account = LIST_FIRST(&shares->accounts);
	while (account && strcmp(account->name, name) != 0)
		account = LIST_NEXT(account, siblings);
	if (!account) {
		size_t size = strlen(name) + 1;
		if (!(account = calloc(1, sizeof(*account) + size)))
			return NULL;
		account->shares = shares;
		memcpy(account->name, name, size);
		LIST_INSERT_HEAD(&shares->accounts, account, siblings);
	}
	account->openers++;
	return account;
}

void ts_account_close(struct ts_account *account)
{
	if (!account)
		return;
	TS_HOLD(&account->shares->lock);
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
	return larger_half(account->shares->usage[resource].limit);
}

static bool try_to_take(struct ts_account *account, enum ts_resource resource, uint64_t amount)
{
	struct ts_share_usage *usage = &account->shares->usage[resource];
	uint64_t *held = &account->held[resource], of_others = usage->used - *held;
	if (*held + amount > larger_half(usage->limit - of_others))
		return false;
	*held += amount;
	usage->used += amount;
	return true;
}

static bool wait_for_turn(struct waiter *waiter, int64_t deadline)
{
	struct ts_shares *shares = waiter->account->shares;
	pthread_condattr_t attributes;
	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(&waiter->wake, &attributes);
	TAILQ_INSERT_TAIL(&shares->waiters, waiter, queue);
	shares->usage[waiter->resource].waiting++;
	for (int64_t moved_at = ts_now(); !waiter->served;) {
		if (moved_at < waiter->account->last_served_at)
			moved_at = waiter->account->last_served_at;
		int64_t end =
			deadline - moved_at < MAX_STANDSTILL ? deadline : moved_at + MAX_STANDSTILL;
		if (ts_now() >= end || ts_is_cancelled())
			break;
		struct timespec timeout = ts_timespec(ts_cancel_wake_time(end));
		pthread_cond_timedwait(&waiter->wake, &shares->lock, &timeout);
	}
	shares->usage[waiter->resource].waiting--;
	TAILQ_REMOVE(&shares->waiters, waiter, queue);
	pthread_cond_destroy(&waiter->wake);
	return waiter->served;
}

static struct ts_error *refusal(const struct ts_account *account, enum ts_resource resource)
{
	if (account->held[resource])
		return ts_error_format(TS_ERROR_BUSY,
				       "you hold your whole share of the daemon's %s; try again "
				       "with fewer at once, or raise its %s",
				       resources[resource].noun, resources[resource].flag);
	return ts_error_format(TS_ERROR_OVERLOADED,
			       "the daemon is at its limit of %s; try again, or raise its %s",
			       resources[resource].noun, resources[resource].flag);
}

struct ts_error *ts_account_take(struct ts_account *account, enum ts_resource resource,
				 uint64_t amount, int64_t deadline)
{
	struct waiter waiter = { .account = account, .resource = resource, .amount = amount };
	TS_HOLD(&account->shares->lock);
	if (try_to_take(account, resource, amount) ||
	    (deadline && wait_for_turn(&waiter, deadline)))
		return NULL;
	return refusal(account, resource);
}

static uint64_t held_by_strangers(const struct ts_shares *shares, enum ts_resource resource)
{
	uint64_t sum = 0;
	for (const struct ts_account *account = LIST_FIRST(&shares->accounts); account;
	     account = LIST_NEXT(account, siblings))
		sum += account->is_stranger ? account->held[resource] : 0;
	return sum;
}

struct ts_error *ts_account_take_as_stranger(struct ts_account *account, enum ts_resource resource,
					     uint64_t amount)
{
	TS_HOLD(&account->shares->lock);
	account->is_stranger = true;
	const struct ts_share_usage *usage = &account->shares->usage[resource];
	uint64_t held = held_by_strangers(account->shares, resource);
	uint64_t room = usage->limit - (usage->used - held);
	if (held + amount <= room - (room / 4) && try_to_take(account, resource, amount))
		return NULL;
	return refusal(account, resource);
}

void ts_account_give_back(struct ts_account *account, enum ts_resource resource, uint64_t amount)
{
	if (!amount)
		return;
	struct ts_shares *shares = account->shares;
	TS_HOLD(&shares->lock);
	account->held[resource] -= amount;
	shares->usage[resource].used -= amount;
	for (struct waiter *waiter = TAILQ_FIRST(&shares->waiters); waiter;
	     waiter = TAILQ_NEXT(waiter, queue)) {
		if (waiter->served ||
		    !try_to_take(waiter->account, waiter->resource, waiter->amount))
			continue;
		waiter->served = true;
		waiter->account->last_served_at = ts_now();
		pthread_cond_signal(&waiter->wake);
	}
}

struct ts_share_usage ts_shares_usage(struct ts_shares *shares, enum ts_resource resource)
{
	TS_HOLD(&shares->lock);
	return shares->usage[resource];
}
