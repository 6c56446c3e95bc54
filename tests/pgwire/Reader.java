import java.math.BigDecimal;
import java.sql.*;

/** Uses the endpoint as a BI tool would, and prints what it sees. */
public class Reader {
    public static void main(String[] args) throws Exception {
        try (Connection db = DriverManager.getConnection(args[0], args[1], args[2])) {
            DatabaseMetaData about = db.getMetaData();
            print(about.getCatalogs(), "TABLE_CAT");
            print(about.getSchemas(), "TABLE_SCHEM");
            print(about.getTables(null, "sales", "%", null), "TABLE_NAME", "TABLE_TYPE");
            print(about.getColumns(null, "raw", "orders", "%"), "COLUMN_NAME", "TYPE_NAME", "IS_NULLABLE");
            print(about.getPrimaryKeys(null, "raw", "orders"), "COLUMN_NAME");
            print(about.getImportedKeys(null, "raw", "orders"), "FKCOLUMN_NAME");
            print(about.getIndexInfo(null, "sales", "daily", false, true), "COLUMN_NAME");

            // After five uses, the driver prepares it on the server and asks for binary values.
            PreparedStatement query = db.prepareStatement("select * from raw.orders where amount > ? and day >= ?");
            for (int use = 0; use < 7; use++) {
                query.setBigDecimal(1, new BigDecimal("12.4999"));
                query.setDate(2, Date.valueOf("2027-01-04"));
                ResultSet rows = query.executeQuery();
                if (use % 6 == 0) print(rows, "id", "day", "amount");
            }

            db.setAutoCommit(false);
            Statement streamed = db.createStatement();
            streamed.setFetchSize(1000);
            long sum = 0;
            for (ResultSet rows = streamed.executeQuery("from range(50001)"); rows.next(); ) sum += rows.getLong(1);
            db.commit();
            System.out.println(sum);

            streamed.setQueryTimeout(1);
            try {
                streamed.executeQuery("select max(hash(range)) from range(1000000000000)");
            } catch (SQLException error) {
                System.out.println(error.getSQLState());
            }
        }
    }

    static void print(ResultSet rows, String... columns) throws SQLException {
        StringBuilder line = new StringBuilder();
        while (rows.next()) {
            for (String column : columns) line.append(rows.getString(column)).append(' ');
        }
        System.out.println(line.toString().trim());
    }
}
