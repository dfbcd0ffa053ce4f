/* audit_text.h - an audit, for people. */
#pragma once

#include "base/json.h"
#include "report/page.h"

void report_audit(struct page *page, const json_t *audit);
