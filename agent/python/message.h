/* What Python's side tells the collector besides events; mip_contract.h has the format. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Waits for the collector. False if it does not answer. */
bool message_send(const char *bytes, size_t size);

/* Says that no Python stage will be recorded, and why. */
void message_send_off(const char *reason);
