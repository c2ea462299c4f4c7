/* Text that came from users, on its way to a terminal. Results are the caller's to free. */
#pragma once

/* Valid UTF-8 on one line: bad bytes, and characters that a terminal would obey, become U+FFFD. */
char *text_printable(const char *text);
