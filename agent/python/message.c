#include "python/message.h"

#include <stdio.h>
#include <string.h>

#include "session/request.h"
#include "session/session.h"

static bool send_pieces(ProcessBlock *block, const char *bytes, size_t size)
{
    for (size_t sent = 0, piece; sent < size; sent += piece) {
        if (block->answered != block->asked)
            return false;
        piece = size - sent < TEXT_LIMIT ? size - sent : TEXT_LIMIT;
        memcpy(block->text, bytes + sent, piece);
        block->argument = piece | (sent ? 0 : PIECE_FIRST) | (sent + piece == size ? PIECE_LAST : 0);
        if (!request_ask(block, REQUEST_PYTHON))
            return false;
    }
    session_note_python_sender();
    return true;
}

bool message_send(const char *bytes, size_t size)
{
    if (!request_lock())
        return false;
    ProcessBlock *block = session_block();
    bool is_sent = block && send_pieces(block, bytes, size);
    request_unlock();
    return is_sent;
}

void message_send_off(const char *reason)
{
    char message[256] = "off";
    snprintf(message + sizeof "off", sizeof message - sizeof "off", "%s", reason);
    message_send(message, sizeof "off" + strlen(message + sizeof "off") + 1);
}
