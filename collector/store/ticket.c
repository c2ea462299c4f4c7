#include "store/ticket.h"

#include <glib.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

void ticket_answer(Ticket *ticket, uint32_t answer, const char *text)
{
    static const char cut[] = "mip: ... (the report has the rest)\n";
    ProcessBlock *block = g_steal_pointer(&ticket->block);
    if (!block)
        return;
    text = text ? text : "";
    if (strlen(text) < TEXT_LIMIT) {
        g_strlcpy(block->text, text, TEXT_LIMIT);
    } else {
        const char *line_end = g_strrstr_len(text, TEXT_LIMIT - sizeof cut, "\n");
        g_snprintf(block->text, TEXT_LIMIT, "%.*s%s", line_end ? (int)(line_end + 1 - text) : 0, text, cut);
    }
    block->answer = answer;
    block->answered = ticket->number;
    syscall(SYS_futex, &block->answered, FUTEX_WAKE, INT32_MAX);
    --*ticket->unanswered;
}

void futex_wait(_Atomic uint32_t *word, uint32_t seen, uint64_t ns)
{
    struct timespec timeout = {(time_t)(ns / 1000000000), (long)(ns % 1000000000)};
    syscall(SYS_futex, word, FUTEX_WAIT, seen, &timeout);
}

void futex_ring(_Atomic uint32_t *word)
{
    ++*word;
    syscall(SYS_futex, word, FUTEX_WAKE, INT32_MAX);
}
