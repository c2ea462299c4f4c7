/* The state of the collector's main thread, for collector.c, control.c, processes.c and requests.c. */
#pragma once

#include "record/publisher.h"

enum { MS = 1000000, START_DEADLINE_NS = 2000 * MS };

typedef struct Changes Changes;

typedef struct {
    Channel *channel;
    Worker *worker;       /* finishes the replies that take time */
    GArray *standing;     /* Order: those to pause or to sample, which hold for later processes too */
    GHashTable *captures; /* by Process */
    Changes *changes;
    int root;
    uint32_t orders; /* as in the Header, at the latest look */
    uint64_t next_look;
} Control;

typedef struct {
    Store *store;
    Clock clock;
    Setups setups;
    Planner *planner;
    Publisher *publisher;
    Features features;
    Control control;
    GPtrArray *processes; /* it grows whenever the rings are drained, so walk it by index */
    GHashTable *by_serial;
    Proc root;
    bool has_root, root_has_ended, can_sample, has_launcher, has_standing_reports;
    bool is_dormant;        /* nothing has been recorded of late */
    bool expects_bursts;    /* some stage may be far hotter than a preset's are */
    uint64_t expects_until; /* a program that is being started holds no lock until the library has loaded */
    double floor_ms;
} Collector;
