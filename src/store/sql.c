#include "store/sql.h"

#include "base/text.h"

void sql_cleanup(sqlite3_stmt **statement)
{
    (void)sqlite3_finalize(*statement);
}

static int errno_of(int code)
{
    switch (code) {
    case SQLITE_FULL:
        return ENOSPC;
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        return EUCLEAN;
    case SQLITE_READONLY:
    case SQLITE_CANTOPEN:
        return EACCES;
    default:
        return EIO;
    }
}

int sql_failure(sqlite3 *db, struct error *err)
{
    return error_set(err, -errno_of(sqlite3_errcode(db)), "%s", sqlite3_errmsg(db));
}

int sql_execute(sqlite3 *db, const char *sql, struct error *err)
{
    return sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK ? 0 : sql_failure(db, err);
}

int sql_prepare(sqlite3 *db, const char *sql, sqlite3_stmt **ret_statement, struct error *err)
{
    return sqlite3_prepare_v2(db, sql, -1, ret_statement, NULL) == SQLITE_OK ? 0
                                                                             : sql_failure(db, err);
}

int sql_step(sqlite3_stmt *statement, struct error *err)
{
    int code = sqlite3_step(statement);

    if (code == SQLITE_ROW || code == SQLITE_DONE)
        return code == SQLITE_ROW;
    return sql_failure(sqlite3_db_handle(statement), err);
}

int sql_query_integer(sqlite3 *db, const char *sql, int64_t *ret_value, struct error *err)
{
    AUTO_STATEMENT sqlite3_stmt *statement = NULL;
    int r;

    if ((r = sql_prepare(db, sql, &statement, err)) < 0 || (r = sql_step(statement, err)) < 0)
        return r;
    *ret_value = sqlite3_column_int64(statement, 0);
    return 0;
}

int sql_check(sqlite3 *db, const char *pragma, struct error *err)
{
    AUTO_STATEMENT sqlite3_stmt *check = NULL;
    int r;

    if ((r = sql_prepare(db, pragma, &check, err)) < 0 || (r = sql_step(check, err)) < 0)
        return r;
    return text_equal(sql_text(check, 0), "ok")
               ? 0
               : error_set(err, -EUCLEAN, "database disk image is malformed");
}

void sql_rebind(sqlite3_stmt *statement, struct sql_integers integers)
{
    (void)sqlite3_reset(statement);
    for (size_t i = 0; i < integers.count; i++)
        (void)sqlite3_bind_int64(statement, (int)i + 1, integers.values[i]);
}

int sql_prepare_with(sqlite3 *db, const char *sql, struct sql_integers integers,
                     sqlite3_stmt **ret_statement, struct error *err)
{
    int r = sql_prepare(db, sql, ret_statement, err);
    if (r == 0)
        sql_rebind(*ret_statement, integers);
    return r;
}

int sql_evaluate(sqlite3 *db, const char *sql, struct sql_integers integers, int64_t *ret_value,
                 struct error *err)
{
    AUTO_STATEMENT sqlite3_stmt *statement = NULL;

    int r = sql_prepare_with(db, sql, integers, &statement, err);
    if (r == 0 && (r = sql_step(statement, err)) > 0)
        *ret_value = sqlite3_column_int64(statement, 0);
    return r;
}

const char *sql_text(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column) ?: "";
}
