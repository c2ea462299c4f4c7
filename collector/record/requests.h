/* Answers what the library asks: see Request in mip_contract.h. */
#pragma once

#include "record/state.h"

void requests_answer(Collector *collector);

/* The tree's first process has ended. If it waits on `ticket`, it gets the lines for its stderr. */
void requests_conclude(Collector *collector, const Setup *setup, Ticket ticket);
