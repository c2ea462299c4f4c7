import java.util.concurrent.atomic.AtomicLong;
import java.util.zip.Deflater;

/** Calls native code, throws and overflows its stack, while another thread has all stacks walked. */
public class Busy {
    static int descend(int depth) {
        return descend(depth + 1) + 1;
    }

    public static void main(String[] arguments) throws InterruptedException {
        AtomicLong bytes = new AtomicLong();
        Thread worker = new Thread(() -> {
            for (int i = 0; i < 300; i++) {
                Deflater deflater = new Deflater();
                deflater.setInput(Integer.toString(i).repeat(5000).getBytes());
                deflater.finish();
                bytes.addAndGet(deflater.deflate(new byte[20000]));
                deflater.end();
                try {
                    descend(0);
                } catch (StackOverflowError error) {
                    bytes.incrementAndGet();
                }
            }
        });
        worker.start();
        for (int i = 0; i < 20; i++) {
            System.gc();
            Thread.getAllStackTraces();
        }
        worker.join();
        System.out.println(bytes);
    }
}
