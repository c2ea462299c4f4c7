#include "base/units.h"

#include <glib.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static const Unit times[] = {{"ns", 1e-6}, {"µs", 1e-3}, {"ms", 1}, {"s", 1e3}, {0}};
static const Unit sizes[] = {{"B", 1},        {"KiB", 0x1p10}, {"MiB", 0x1p20},
                             {"GiB", 0x1p30}, {"TiB", 0x1p40}, {0}};
static const Unit quantities[] = {{"", 1}, {"K", 1e3}, {"M", 1e6}, {"G", 1e9}, {"T", 1e12}, {0}};
static const Unit operations[] = {
    {"FLOP", 1}, {"KFLOP", 1e3}, {"MFLOP", 1e6}, {"GFLOP", 1e9}, {"TFLOP", 1e12}, {"PFLOP", 1e15}, {0}};

Figure units_count(double count)
{
    Figure figure = {{0}};
    if (!(fabs(count) < 1e20)) {
        snprintf(figure.text, sizeof figure.text, "%.3g", count);
        return figure;
    }
    char digits[24], *out = figure.text;
    int length = snprintf(digits, sizeof digits, "%.0f", fabs(count));
    if (count < -0.5)
        *out++ = '-';
    for (int i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            *out++ = ',';
        *out++ = digits[i];
    }
    return figure;
}

static Figure three_digits(double number)
{
    double size = fabs(number);
    if (size >= 99.95 || size == 0)
        return units_count(number);
    Figure figure;
    snprintf(figure.text, sizeof figure.text, "%#.3g", number);
    return figure;
}

Figure units_number(double number)
{
    return number == rint(number) ? units_count(number) : three_digits(number);
}

static Figure with_unit(Figure figure, const Unit *unit)
{
    if (*unit->name)
        g_strlcat(figure.text, " ", sizeof figure.text);
    g_strlcat(figure.text, unit->name, sizeof figure.text);
    return figure;
}

static Figure scaled(double value, const Unit *units)
{
    const Unit *unit = units;
    while (unit[1].name && fabs(value) >= unit[1].size * 0.9995)
        unit++;
    value /= unit->size;
    return with_unit(unit == units ? units_count(value) : three_digits(value), unit);
}

Figure units_time(double ms)
{
    return ms == 0 ? units_count(0) : scaled(ms, times);
}

Figure units_time_in(double ms, const Unit *unit)
{
    return unit ? with_unit(three_digits(ms / unit->size), unit) : units_time(ms);
}

Figure units_percent(double percent)
{
    Figure figure = {"<0.1%"};
    if (!(percent > 0 && percent < 0.05))
        g_snprintf(figure.text, sizeof figure.text, "%.1f%%", percent);
    return figure;
}

Figure units_change(double percent)
{
    Figure figure;
    g_snprintf(figure.text, sizeof figure.text, "%+.1f%%", percent);
    return figure;
}

Figure units_bytes(double bytes)
{
    return scaled(bytes, sizes);
}

Figure units_quantity(double quantity)
{
    return scaled(quantity, quantities);
}

Figure units_flops(double flops)
{
    return scaled(flops, operations);
}

Figure units_raw(double number)
{
    Figure figure;
    /* A timestamp in microseconds has 16 digits before its point. */
    snprintf(figure.text, sizeof figure.text, "%.*g", fabs(number) < 1e12 ? 15 : 17, number);
    return figure;
}

const Unit *units_time_unit(const char *name)
{
    for (const Unit *unit = times; unit->name; unit++)
        if (strcmp(strcmp(name, "us") == 0 ? "µs" : name, unit->name) == 0)
            return unit;
    return NULL;
}

const char *plural(double count)
{
    return count == 1 ? "" : "s";
}
