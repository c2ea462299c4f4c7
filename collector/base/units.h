/* Figures as people read them: three significant digits, in the unit that suits. Each returns its text by
 * value, to be used within one expression: printf("%s", units_time(ms).text). */
#pragma once

typedef struct {
    char text[40];
} Figure;

typedef struct {
    const char *name;
    double size;
} Unit;

Figure units_time(double ms);                      /* 850 ns, 12.3 µs, 4.56 ms, 78.9 s */
Figure units_time_in(double ms, const Unit *unit); /* a NULL unit picks one */
Figure units_count(double count);                  /* 1,234,567 */
Figure units_number(double number);                /* 0.0123, 4.56, 1,235 */
Figure units_percent(double percent);              /* 12.3% */
Figure units_change(double percent);               /* +12.3% */
Figure units_bytes(double bytes);                  /* 1.50 MiB */
Figure units_quantity(double quantity);            /* 25.6 M */
Figure units_flops(double flops);                  /* 8.18 GFLOP */

/* For programs to read: all the digits that are not rounding noise. */
Figure units_raw(double number);

/* The unit of time called ns, us, µs, ms or s; else NULL. */
const Unit *units_time_unit(const char *name);

/* The ending of a plural: "" for one, else "s". */
const char *plural(double count);
