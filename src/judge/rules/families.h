/* families.h - the tables of rules, one for each file. Each ends with a zeroed row. */
#pragma once

#include "judge/rule.h"

/* The kernel log */
extern const struct rule logged_fault_rules[];
extern const struct rule log_notice_rules[];

/* The driver and presence */
extern const struct rule driver_rules[];
extern const struct rule hang_rules[];
extern const struct rule presence_rules[];
extern const struct rule telemetry_rules[];
extern const struct rule error_rules[];

/* Readings */
extern const struct rule recovery_rules[];
extern const struct rule ecc_rules[];
extern const struct rule repair_rules[];
extern const struct rule framebuffer_rules[];
extern const struct rule heat_rules[];
extern const struct rule power_rules[];
extern const struct rule persistence_rules[];
extern const struct rule pcie_rules[];
extern const struct rule nvlink_rules[];
extern const struct rule fabric_rules[];
extern const struct rule board_rules[];

/* Minutes and months */
extern const struct rule straggler_rules[];
extern const struct rule trend_rules[];
extern const struct rule waste_rules[];

/* Targets */
extern const struct rule setting_rules[];
