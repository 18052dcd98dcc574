#include "conformance/runner/coverage.h"

#include <inttypes.h>

#include "conformance/runner/rules.h"

static bool ran(const outcome *o) {
  return o->id && o->verdict != VERDICT_DECLINED;
}

static void add_cases(const target *t, coverage *found) {
  for (const outcome *o = t->outcomes.items; o < t->outcomes.items + t->outcomes.count; o++) {
    if (!ran(o)) continue;
    found->joint_cases += o->reached.partition_nodes > 1;
    found->most.partition_nodes = MAX(found->most.partition_nodes, o->reached.partition_nodes);
    found->most.axis = MAX(found->most.axis, o->reached.axis);
    found->most.elements = MAX(found->most.elements, o->reached.elements);
  }
}

static void add_rules(arena *pool, const target *t, coverage *found) {
  for (uint32_t rule = 1; rule <= rule_count; rule++) {
    bool tested = false;
    for (uint32_t i = 0; !tested && i < t->outcomes.count; i++)
      tested = ran(&t->outcomes.items[i]) && rule_is_tested_by(rule, t->outcomes.items[i].name);
    value_list *list = tested                   ? &found->tested_rules
                       : rule_is_testable(rule) ? &found->untested_rules
                                                : &found->untestable_rules;
    PUSH(pool, list, rule);
  }
}

static void add_claims(arena *pool, const target *t, coverage *found) {
  for (uint32_t index = 0; index < OPERATOR_COUNT; index++) {
    FOR_EACH_DATA_TYPE (type) {
      if (!data_type_in(type, t->offered.operators[index])) continue;
      const score *pair = &t->pairs[index][type];
      found->claim_count++;
      if (!pair->cases[VERDICT_PASSED] && !pair->cases[VERDICT_FAILED])
        PUSH(pool, &found->untested_claims,
             FORMAT(pool, "%s/%s", operator_name(index), data_type_name(type)));
    }
  }
}

static bool scenario_ran(const target *t, case_id id) {
  for (const outcome *o = t->outcomes.items; o < t->outcomes.items + t->outcomes.count; o++)
    if (ran(o) && o->id->suite == id.suite && o->id->subject == id.subject) return true;
  return false;
}

/* Compares with the full level, whose cases come scenario by scenario. */
static void add_scenarios(arena *pool, const target *t, coverage *found) {
  case_ids all = catalog_list(pool, &t->offered, true);
  uint32_t missing[OPERATOR_COUNT] = {0};
  const char *last = NULL;
  for (const case_id *id = all.items; id < all.items + all.count; id++) {
    const char *name = catalog_scenario_name(*id);
    if (id->suite == SUITE_SIZES && id->claim)
      missing[id->claim - 1]++;
    else if (name && name != last && !scenario_ran(t, *id))
      PUSH(pool, &found->untested_scenarios, name);
    last = name;
  }
  for (const outcome *o = t->outcomes.items; o < t->outcomes.items + t->outcomes.count; o++)
    if (ran(o) && o->id->suite == SUITE_SIZES && o->id->claim) missing[o->id->claim - 1]--;
  for (uint32_t index = 0; index < OPERATOR_COUNT; index++)
    if (missing[index]) PUSH(pool, &found->short_operators, operator_name(index));
}

coverage coverage_of(arena *pool, const target *t) {
  coverage found = {0};
  add_cases(t, &found);
  add_rules(pool, t, &found);
  add_claims(pool, t, &found);
  add_scenarios(pool, t, &found);
  return found;
}

/* "rules 1, 4-11, 13" */
static void describe_rules(text *out, const value_list *rules) {
  const uint32_t *numbers = rules->items;
  text_append(out, rules->count > 1 ? "rules " : rules->count ? "rule " : "no rule");
  for (uint32_t first = 0, last; first < rules->count; first = last + 1) {
    for (last = first; last + 1 < rules->count && numbers[last + 1] == numbers[last] + 1;) last++;
    text_format(out, "%s%u", first ? ", " : "", numbers[first]);
    if (last > first) text_format(out, "-%u", numbers[last]);
  }
}

static void describe_gap(text *out, const char *what, const name_list *names) {
  enum { MOST_CHARACTERS = 200 };
  if (!names->count) return;
  text_format(out, "  not covered: %s ", what);
  uint32_t shown = 0;
  for (size_t start = out->size; shown < names->count && out->size - start < MOST_CHARACTERS;
       shown++)
    text_format(out, "%s%s", shown ? ", " : "", names->items[shown]);
  if (shown < names->count) text_format(out, " and %u more", names->count - shown);
  text_append(out, "\n");
}

static void describe(const target *t, const coverage *found, text *out) {
  text_format(out, "  covered: %u of %u claims; ",
              found->claim_count - found->untested_claims.count, found->claim_count);
  describe_rules(out, &found->tested_rules);
  text_format(out, "\n  covered: axes of up to %u elements, and tensors of up to %" PRIu64 "\n",
              found->most.axis, found->most.elements);
  if (found->joint_cases)
    text_format(out, "  covered: partitions of 2 to %u nodes, in %u cases\n",
                found->most.partition_nodes, found->joint_cases);
  else
    text_append(out, "  not covered: partitions of several nodes\n");
  if (t->total.narrowed)
    text_format(out, "  narrowed: %u cases, to what it accepts\n", t->total.narrowed);
  describe_gap(out, "the claims", &found->untested_claims);
  describe_gap(out, "each extent at full length for", &found->short_operators);
  describe_gap(out, "the scenarios", &found->untested_scenarios);
  text_append(out, "  not covered: ");
  if (found->untested_rules.count) {
    describe_rules(out, &found->untested_rules);
    text_append(out, ", of which no case ran; ");
  }
  describe_rules(out, &found->untestable_rules);
  text_append(out, ", which the kit cannot test\n");
}

void coverage_describe(const target *t, text *out) {
  arena scratch = {0};
  coverage found = coverage_of(&scratch, t);
  describe(t, &found, out);
  arena_release(&scratch);
}
