//! Hand-written SQL that each connection prepares once. `diesel::sql_query` would prepare it on every call.

use std::marker::PhantomData;

use diesel::QueryResult;
use diesel::pg::Pg;
use diesel::query_builder::{AstPass, Query, QueryFragment, QueryId};
use diesel::serialize::ToSql;
use diesel::sql_types::{HasSqlType, Integer};

/// A statement and its parameters. `Row` is the SQL type of the rows that it returns, if any.
pub struct Statement<'a, Row = Integer> {
    sql: &'static str,
    parameters: Vec<Box<dyn QueryFragment<Pg> + Send + Sync + 'a>>,
    row: PhantomData<Row>,
}

/// A statement that is run for its effect.
pub fn statement<'a>(sql: &'static str) -> Statement<'a> {
    query(sql)
}

/// A statement that is run for its rows.
pub fn query<'a, Row>(sql: &'static str) -> Statement<'a, Row> {
    Statement { sql, parameters: Vec::new(), row: PhantomData }
}

impl<'a, Row> Statement<'a, Row> {
    /// Supplies the next parameter: `$1`, then `$2`, and so on.
    pub fn bind<Type>(mut self, value: impl ToSql<Type, Pg> + Send + Sync + 'a) -> Self
    where
        Type: Send + Sync + 'a,
        Pg: HasSqlType<Type>,
    {
        self.parameters.push(Box::new(Parameter(value, PhantomData::<Type>)));
        self
    }
}

impl<Row> QueryFragment<Pg> for Statement<'_, Row> {
    fn walk_ast<'b>(&'b self, mut out: AstPass<'_, 'b, Pg>) -> QueryResult<()> {
        out.push_sql(self.sql);
        self.parameters.iter().try_for_each(|parameter| parameter.walk_ast(out.reborrow()))
    }
}

impl<Row> QueryId for Statement<'_, Row> {
    type QueryId = ();
    const HAS_STATIC_QUERY_ID: bool = false;
}

impl<Row> Query for Statement<'_, Row> {
    type SqlType = Row;
}

impl<Row> diesel::query_dsl::RunQueryDslSupport for Statement<'_, Row> {}

struct Parameter<Value, Type>(Value, PhantomData<Type>);

impl<Value: ToSql<Type, Pg>, Type> QueryFragment<Pg> for Parameter<Value, Type>
where
    Pg: HasSqlType<Type>,
{
    fn walk_ast<'b>(&'b self, mut out: AstPass<'_, 'b, Pg>) -> QueryResult<()> {
        out.push_bind_param_value_only(&self.0)
    }
}
