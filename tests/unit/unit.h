/* Each NAME_test.c is a program of its own: it defines add_tests(), and unit.c runs them. */
#pragma once

#include <check.h>

void add_tests(TCase *tests);
