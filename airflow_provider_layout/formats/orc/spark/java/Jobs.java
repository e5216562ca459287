package airflowlayout.orc;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.net.URI;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.orc.util.Murmur3;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.api.java.function.FlatMapFunction;
import org.apache.spark.api.java.function.Function;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.api.java.UDF3;
import org.apache.spark.sql.functions;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.util.SerializableConfiguration;
import org.apache.spark.util.TaskCompletionListener;

/** What Python calls on the driver, and the functions that Spark then runs. Orders and answers are JSON. */
public final class Jobs {
  static final ObjectMapper JSON = new ObjectMapper();
  static final int[] NO_FIELDS = new int[0];

  public String each(JavaSparkContext spark, Configuration hadoop, String task, String orders, int slices)
      throws IOException {
    List<String> texts = new ArrayList<String>();
    for (Object order : (List) JSON.readValue(orders, List.class)) {
      texts.add(JSON.writeValueAsString(order));
    }
    return collect(spark.parallelize(texts, slices).map(new Task(task, hadoop)));
  }

  /** One order, on the driver. */
  public String here(Configuration hadoop, String task, String order) throws IOException {
    return (String) new Task(task, hadoop).call(order);
  }

  public Column storedRow(Configuration hadoop, String sortFields) throws IOException {
    UDF3 function = new StoredRows(hadoop, (int[]) JSON.readValue(sortFields, int[].class));
    Column[] split = {
      functions.input_file_name(),
      functions.expr("input_file_block_start()"),
      functions.expr("input_file_block_length()")
    };
    return functions.udf(function, DataTypes.BinaryType).asNondeterministic().apply(split);
  }

  public String write(JavaRDD rows, Configuration hadoop, String orders) {
    return collect(rows.mapPartitions(new Writing(hadoop, orders)));
  }

  private static String collect(JavaRDD answers) {
    return "[" + String.join(",", (Iterable) answers.collect()) + "]";
  }

  /**
   * The count of a file's rows and the sum of their hashes, beside its footer and whether its zone is this JVM's.
   * The rows also go to `copy`, if there is one.
   */
  static Map<String, Object> scan(String location, Configuration hadoop, Sink copy) throws IOException {
    Source source = new Source(new Path(location), hadoop);
    try {
      Map<String, Object> facts = source.describe();
      long count = 0, sum = 0;
      for (source.start(0, Long.MAX_VALUE); source.hasNext(); count++) {
        byte[] row = source.next(NO_FIELDS);
        sum += Murmur3.hash64(row);
        if (copy != null) {
          copy.add(row);
        }
      }
      List<String> zones = (List<String>) facts.get("zones");
      String zone = zones.isEmpty() ? "" : (String) zones.get(0);
      facts.put("local", zone.isEmpty() || TimeZone.getTimeZone(zone).hasSameRules(TimeZone.getDefault()));
      facts.put("location", location);
      facts.put("count", count);
      facts.put("sum", sum);
      return facts;
    } catch (Exception error) {
      throw new IOException(location + " cannot be " + (copy == null ? "read: " : "copied: ") + error.getMessage());
    } finally {
      source.close();
    }
  }

  /** One order. An error is returned, not thrown: Spark would answer it by cancelling every other. */
  static final class Task implements Function {
    private final String task;
    private final SerializableConfiguration hadoop;

    Task(String task, Configuration hadoop) {
      this.task = task;
      this.hadoop = new SerializableConfiguration(hadoop);
    }

    public Object call(Object text) throws IOException {
      Object order = JSON.readValue((String) text, Object.class);
      try {
        return JSON.writeValueAsString(
            task.equals("describe") ? describe((String) order)
                : task.equals("scan") ? scan((String) order, hadoop.value(), null) : merge((Map) order));
      } catch (Exception error) {
        return JSON.writeValueAsString(Collections.singletonMap("error", error.toString()));
      }
    }

    private Map describe(String location) throws IOException {
      Source source = new Source(new Path(location), hadoop.value());
      try {
        return source.describe();
      } finally {
        source.close();
      }
    }

    private Map merge(Map order) throws Exception {
      List<Object> inputs = new ArrayList<Object>();
      Sink sink = new Sink(order, hadoop.value());
      try {
        for (Object location : (List) order.get("inputs")) {
          Map<String, Object> facts = scan((String) location, hadoop.value(), sink);
          if (!location.equals(order.get("like"))) {
            facts.keySet().retainAll(Arrays.asList(new String[] {"count", "sum"}));
          }
          inputs.add(facts);
        }
        sink.finish();
      } finally {
        sink.release();
      }
      Map<String, Object> answer = new HashMap<String, Object>();
      answer.put("inputs", inputs);
      answer.put("output", scan(sink.location, hadoop.value(), null));
      return answer;
    }
  }

  /** Called once for each row that Spark scans, with the file and split. Gives that row as it is stored. */
  static final class StoredRows implements UDF3, TaskCompletionListener {
    private final SerializableConfiguration hadoop;
    private final int[] sortFields;
    private transient Source source;

    StoredRows(Configuration hadoop, int[] sortFields) {
      this.hadoop = new SerializableConfiguration(hadoop);
      this.sortFields = sortFields;
    }

    public Object call(Object file, Object offset, Object length) throws Exception {
      if (source == null || !source.hasNext()) {
        if (source == null) {
          TaskContext.get().addTaskCompletionListener((TaskCompletionListener) this);
        } else {
          source.close();
        }
        source = new Source(new Path(new URI((String) file)), hadoop.value());
        source.start(((Long) offset).longValue(), ((Long) length).longValue());
        source.hasNext();
      }
      return source.next(sortFields);
    }

    public void onTaskCompletion(TaskContext context) {
      try {
        if (source != null) {
          source.close();
        }
      } catch (IOException ignored) {
        // Nothing was written to it.
      }
    }
  }

  /** Writes a Spark partition of (group, bucket, stored row), in order, and reads each new file back. */
  static final class Writing implements FlatMapFunction {
    private final SerializableConfiguration hadoop;
    private final String orders;

    Writing(Configuration hadoop, String orders) {
      this.hadoop = new SerializableConfiguration(hadoop);
      this.orders = orders;
    }

    public Iterator call(Object partition) throws Exception {
      Iterator rows = (Iterator) partition;
      List groups = (List) JSON.readValue(orders, List.class);
      List<String> answers = new ArrayList<String>();
      Row row = rows.hasNext() ? (Row) rows.next() : null;
      while (row != null) {
        int group = row.getInt(0), bucket = row.getInt(1);
        Map order = (Map) groups.get(group);
        long limit = ((Number) order.get("max_rows")).longValue();
        Sink sink = new Sink(order, hadoop.value());
        try {
          while (row != null && row.getInt(0) == group && row.getInt(1) == bucket && sink.rows < limit) {
            sink.add((byte[]) row.get(2));
            row = rows.hasNext() ? (Row) rows.next() : null;
          }
          sink.finish();
        } finally {
          sink.release();
        }
        Map<String, Object> facts = scan(sink.location, hadoop.value(), null);
        facts.put("group", group);
        facts.put("bucket", bucket);
        answers.add(JSON.writeValueAsString(facts));
      }
      return answers.iterator();
    }
  }
}
