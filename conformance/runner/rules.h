/* The numbered rules of the contract in docs/providers.md, and the cases that test each. */
#ifndef CONFORMANCE_RUNNER_RULES_H
#define CONFORMANCE_RUNNER_RULES_H

#include <stdbool.h>
#include <stdint.h>

/* Rules count from 1. */
extern const uint32_t rule_count;

bool rule_is_testable(uint32_t rule);
bool rule_is_tested_by(uint32_t rule, const char *case_name);

#endif
