# Run once, by PostgreSQL's image. The warehouse has a user of its own, so that no step's SQL can reach the state.
psql --username postgres --set ON_ERROR_STOP=1 --set state="$STATE_PASSWORD" --set warehouse="$WAREHOUSE_PASSWORD" <<'SQL'
create user tidemill password :'state';
create user warehouse password :'warehouse';
create database tidemill owner tidemill;
create database warehouse owner warehouse;
revoke connect on database tidemill, warehouse from public;
SQL
