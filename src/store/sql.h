/* sql.h - SQLite's calls in this project's conventions. */
#pragma once

#include "base/error.h"

#include <sqlite3.h>

void sql_cleanup(sqlite3_stmt **statement);
#define AUTO_STATEMENT AUTO(sql_cleanup)

/* The connection's last error. */
int sql_failure(sqlite3 *db, struct error *err);

MUST_CHECK int sql_execute(sqlite3 *db, const char *sql, struct error *err);
MUST_CHECK int sql_prepare(sqlite3 *db, const char *sql, sqlite3_stmt **ret_statement,
                           struct error *err);

/* 1 for a row, 0 at the end. */
MUST_CHECK int sql_step(sqlite3_stmt *statement, struct error *err);

/* Of the current row; "" for NULL. */
const char *sql_text(sqlite3_stmt *row, int column);

/* The first column of the first row. */
MUST_CHECK int sql_query_integer(sqlite3 *db, const char *sql, int64_t *ret_value,
                                 struct error *err);

/* Run one of SQLite's checks; -EUCLEAN unless it says "ok". */
MUST_CHECK int sql_check(sqlite3 *db, const char *pragma, struct error *err);

/* Values for a statement's first parameters. */
struct sql_integers {
    const int64_t *values;
    size_t count;
};
#define SQL_INTEGERS(...)                                  \
    ((struct sql_integers){(const int64_t[]){__VA_ARGS__}, \
                           ARRAY_LEN(((const int64_t[]){__VA_ARGS__}))})

/* Reset a statement and give it these; or prepare one with them. */
void sql_rebind(sqlite3_stmt *statement, struct sql_integers integers);
MUST_CHECK int sql_prepare_with(sqlite3 *db, const char *sql, struct sql_integers integers,
                                sqlite3_stmt **ret_statement, struct error *err);

/* Run a statement up to its first row: 1 and that row's first column, or 0 if there is none. */
MUST_CHECK int sql_evaluate(sqlite3 *db, const char *sql, struct sql_integers integers,
                            int64_t *ret_value, struct error *err);
