import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.DecoderFactory;
import org.apache.parquet.avro.AvroParquetReader;
import org.apache.parquet.avro.AvroParquetWriter;
import org.apache.parquet.io.LocalInputFile;
import org.apache.parquet.io.LocalOutputFile;

/**
 * Parquet through parquet-avro, as Kafka Connect's sinks write it.
 *
 * <p>`write SCHEMA ROWS DIRECTORY` makes a file of each three lines of Avro's JSON. Both that and `read DIRECTORY` then
 * print each record of the directory with its schema.
 */
public class AvroParquet {
    public static void main(String[] arguments) throws Exception {
        Path directory = Path.of(arguments[arguments.length - 1]);
        if (arguments[0].equals("write")) {
            write(new Schema.Parser().parse(arguments[1]), Path.of(arguments[2]), directory);
        }
        for (Path file : Files.list(directory).filter(path -> path.toString().endsWith(".parquet")).toList()) {
            try (var reader = AvroParquetReader.<GenericRecord>builder(new LocalInputFile(file)).build()) {
                for (GenericRecord record; (record = reader.read()) != null; ) {
                    System.out.println("record " + record + " " + record.getSchema());
                }
            }
        }
    }

    static void write(Schema schema, Path rows, Path directory) throws Exception {
        var lines = Files.readAllLines(rows);
        var decoder = new GenericDatumReader<GenericRecord>(schema);
        for (int offset = 0; offset < lines.size(); offset += 3) {
            var file = new LocalOutputFile(directory.resolve(String.format("clicks+0+%010d.parquet", offset)));
            try (var writer = AvroParquetWriter.<GenericRecord>builder(file).withSchema(schema).build()) {
                for (String line : lines.subList(offset, offset + 3)) {
                    writer.write(decoder.read(null, DecoderFactory.get().jsonDecoder(schema, line)));
                }
            }
        }
    }
}
