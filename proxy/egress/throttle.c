#include "proxy/egress/throttle.h"

#include "base/clock.h"
#include "proxy/egress/records.h"

/* Allowances are in thousandths of a refusal, so that a millisecond earns a whole number. */
#define ONE_REFUSAL 1000
#define LONGEST_DELAY_MS (5 * SECOND_MS)

static struct {
    int64_t spent, as_of;
    uint64_t counts[EVENT_COUNT];
    struct timer report;
} throttle;

static int64_t rate(void)
{
    return (int64_t)size_max(egress.limits.refusal_rate, 1);
}

/* How far one more refusal would go past the burst. */
static int64_t excess(void)
{
    int64_t elapsed = loop_now() - throttle.as_of;
    throttle.spent = elapsed > throttle.spent / rate() ? 0 : throttle.spent - elapsed * rate();
    throttle.as_of = loop_now();
    return throttle.spent + ONE_REFUSAL - (int64_t)egress.limits.refusal_burst * ONE_REFUSAL;
}

int64_t throttle_delay_ms(void)
{
    int64_t delay = (excess() + rate() - 1) / rate();
    if (delay > LONGEST_DELAY_MS)
        return LONGEST_DELAY_MS;
    throttle.spent += ONE_REFUSAL;
    return delay > 0 ? delay : 0;
}

static void report(struct timer *timer)
{
    (void)timer;
    for (enum event event = 0; event < EVENT_COUNT; event++) {
        if (throttle.counts[event])
            records_count(event, throttle.counts[event]);
        throttle.counts[event] = 0;
    }
}

void throttle_count(enum event event, uint64_t count)
{
    throttle.counts[event] += count;
    if (!timer_is_running(&throttle.report))
        timer_start(&throttle.report, SECOND_MS, report);
}

bool throttle_admits(enum event event)
{
    if (excess() > 0) {
        throttle_count(event, 1);
        return false;
    }
    throttle.spent += ONE_REFUSAL;
    return true;
}

void throttle_stop(void)
{
    timer_stop(&throttle.report);
    report(&throttle.report);
    throttle.spent = 0;
}
