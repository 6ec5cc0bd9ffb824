import java.io.*;
import java.nio.file.*;
import java.util.*;
import java.util.concurrent.*;
import weka.classifiers.Classifier;
import weka.core.*;

/** Answers each line "data, folds, threads, class, options" with "seconds accuracy". */
public class WekaTimer {
    public static void main(String[] arguments) throws Exception {
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
        String loadedPath = "";
        Instances data = null;
        for (String line; (line = requests.readLine()) != null; ) {
            String[] request = line.split("\t", -1);
            if (!request[0].equals(loadedPath)) {
                data = new Instances(Files.newBufferedReader(Path.of(loadedPath = request[0])));
                data.setClassIndex(data.numAttributes() - 1);
            }
            System.out.println(timeFits(data, request));
        }
    }

    /** Each line of the folds file marks one split's test rows with 1. */
    static String timeFits(Instances data, String[] request) throws Exception {
        List<Callable<Double>> fits = new ArrayList<>();
        for (String testMask : Files.readAllLines(Path.of(request[1]))) {
            Instances train = new Instances(data, 0), test = new Instances(data, 0);
            for (int row = 0; row < testMask.length(); row++) {
                (testMask.charAt(row) == '1' ? test : train).add(data.instance(row));
            }
            // Looking a class up by name can take longer than a small fit, and is not timed.
            Classifier model =
                (Classifier) Utils.forName(Classifier.class, request[3], Utils.splitOptions(request[4]));
            Deque<Classifier> pending = new ArrayDeque<>(List.of(model));
            // Removing it from the queue lets the fitted model be collected.
            fits.add(() -> computeAccuracy(pending.remove(), train, test));
        }
        ExecutorService pool = Executors.newFixedThreadPool(Integer.parseInt(request[2]));
        long startTime = System.nanoTime();
        List<Future<Double>> results = pool.invokeAll(fits);
        double seconds = (System.nanoTime() - startTime) / 1e9, total = 0;
        pool.shutdown();
        for (Future<Double> fit : results) {
            total += fit.get();
        }
        return seconds + " " + total / fits.size();
    }

    static double computeAccuracy(Classifier model, Instances train, Instances test) throws Exception {
        model.buildClassifier(train);
        double correctCount = 0;
        for (int row = 0; row < test.numInstances(); row++) {
            correctCount += model.classifyInstance(test.instance(row)) == test.instance(row).classValue() ? 1 : 0;
        }
        return correctCount / test.numInstances();
    }
}
