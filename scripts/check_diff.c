/* The program that check_diff.sh records: a small dense network. Its argument is the width of the hidden
 * layer, so that a wider one is a regression of known size in `forward`. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { INPUTS = 256, WIDEST = 256, REQUESTS = 5000, TOKENS = 8 };

static float weights[WIDEST][INPUTS], state[INPUTS], hidden[WIDEST];
static long width;

__attribute__((noinline)) void embed(int token)
{
    for (int i = 0; i < INPUTS; i++)
        state[i] = sinf((float)(token + i));
}

__attribute__((noinline)) void forward(void)
{
    for (long row = 0; row < width; row++) {
        float sum = 0;
        for (int i = 0; i < INPUTS; i++)
            sum += weights[row][i] * state[i];
        hidden[row] = tanhf(sum);
    }
}

__attribute__((noinline)) int sample(void)
{
    float total = 0;
    for (int i = 0; i < WIDEST; i++)
        total += expf(hidden[i]);
    return (int)total % 100;
}

__attribute__((noinline)) int request(int token)
{
    for (int i = 0; i < TOKENS; i++) {
        embed(token);
        forward();
        token = sample();
    }
    return token;
}

int main(int argc, char **argv)
{
    width = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    if (width < 1 || width > WIDEST)
        return 2;
    for (int i = 0; i < WIDEST * INPUTS; i++)
        weights[i / INPUTS][i % INPUTS] = cosf((float)i) / INPUTS;
    int checksum = 0;
    for (int i = 0; i < REQUESTS; i++)
        checksum += request(i);
    printf("%d\n", checksum);
    return 0;
}
