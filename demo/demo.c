/* A small language model server with no knowledge of mip: it tokenizes each prompt, runs a transformer
 * with random weights over it, and samples a reply. Usage: mip-demo [REQUESTS] [--quiet] */
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LAYERS = 2, WIDTH = 64, HIDDEN = 256, CONTEXT = 128, REPLY_TOKENS = 12, PIECES = 27 * 27 };

typedef struct {
    float query[WIDTH][WIDTH], key[WIDTH][WIDTH], value[WIDTH][WIDTH];
    float up[HIDDEN][WIDTH], down[WIDTH][HIDDEN];
    float keys[CONTEXT][WIDTH], values[CONTEXT][WIDTH];
} Layer;

static struct {
    float embedding[PIECES][WIDTH];
    Layer layers[LAYERS];
} model;

static const char alphabet[] = " abcdefghijklmnopqrstuvwxyz";

static float next_random(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (float)(state >> 40) / (float)(1 << 24);
}

static float dot(const float *a, const float *b, int size)
{
    float sum = 0;
    for (int i = 0; i < size; i++)
        sum += a[i] * b[i];
    return sum;
}

static void multiply(float *out, const void *matrix, const float *in, int rows, int columns)
{
    for (int row = 0; row < rows; row++)
        out[row] = dot((const float *)matrix + (ptrdiff_t)row * columns, in, columns);
}

static void normalize(float *x)
{
    float scale = 1 / sqrtf(dot(x, x, WIDTH) / WIDTH + 1e-5F);
    for (int i = 0; i < WIDTH; i++)
        x[i] *= scale;
}

static void softmax(float *x, int size)
{
    float highest = -INFINITY, sum = 0;
    for (int i = 0; i < size; i++)
        highest = fmaxf(highest, x[i]);
    for (int i = 0; i < size; i++)
        sum += x[i] = expf(x[i] - highest);
    for (int i = 0; i < size; i++)
        x[i] /= sum;
}

static int letter(char c)
{
    return c >= 'a' && c <= 'z' ? c - 'a' + 1 : 0;
}

/* A token is a pair of letters. */
int tokenize(const char *text, int *tokens)
{
    int count = 0;
    for (size_t at = 0; at < strlen(text) && count < CONTEXT - REPLY_TOKENS; at += 2)
        tokens[count++] = letter(text[at]) * 27 + letter(text[at + 1]);
    return count;
}

void attention(Layer *layer, float *x, int position)
{
    float query[WIDTH], weights[CONTEXT];
    multiply(query, layer->query, x, WIDTH, WIDTH);
    multiply(layer->keys[position], layer->key, x, WIDTH, WIDTH);
    multiply(layer->values[position], layer->value, x, WIDTH, WIDTH);
    for (int past = 0; past <= position; past++)
        weights[past] = dot(query, layer->keys[past], WIDTH) / sqrtf(WIDTH);
    softmax(weights, position + 1);
    for (int past = 0; past <= position; past++)
        for (int i = 0; i < WIDTH; i++)
            x[i] += weights[past] * layer->values[past][i];
    normalize(x);
}

void feed_forward(const Layer *layer, float *x)
{
    float hidden[HIDDEN], out[WIDTH];
    multiply(hidden, layer->up, x, HIDDEN, WIDTH);
    for (int i = 0; i < HIDDEN; i++)
        hidden[i] /= 1 + expf(-hidden[i]);
    multiply(out, layer->down, hidden, WIDTH, HIDDEN);
    for (int i = 0; i < WIDTH; i++)
        x[i] += out[i];
    normalize(x);
}

void logits(const float *x, float *scores)
{
    multiply(scores, model.embedding, x, PIECES, WIDTH);
}

/* Runs the tokens from `from` up to `to`, and scores the one that would follow. */
void forward(const int *tokens, int from, int to, float *scores)
{
    float x[WIDTH] = {0};
    for (int position = from; position < to; position++) {
        memcpy(x, model.embedding[tokens[position]], sizeof x);
        for (int layer = 0; layer < LAYERS; layer++) {
            attention(&model.layers[layer], x, position);
            feed_forward(&model.layers[layer], x);
        }
    }
    logits(x, scores);
}

int sample(float *scores)
{
    softmax(scores, PIECES);
    float left = next_random();
    int token = 0;
    while (token < PIECES - 1 && (left -= scores[token]) > 0)
        token++;
    return token;
}

void handle_request(const char *prompt, char *reply)
{
    int tokens[CONTEXT] = {0};
    float scores[PIECES];
    int known = 0, count = tokenize(prompt, tokens);
    for (int i = 0; i < REPLY_TOKENS; i++) {
        forward(tokens, known, count, scores);
        known = count;
        int token = tokens[count++] = sample(scores);
        *reply++ = alphabet[token / 27];
        *reply++ = alphabet[token % 27];
    }
    *reply = '\0';
}

int main(int argc, char **argv)
{
    static const char essay[] =
        "summarize this long and winding paragraph about servers and the many small steps that they take to "
        "answer one request each of which looks harmless until someone measures it";
    static const char *const prompts[] = {
        "once upon a time", "the quick brown fox", "where did the time go", "hello world", essay,
    };
    for (size_t i = 0; i < sizeof model / sizeof(float); i++)
        ((float *)&model)[i] = (next_random() - 0.5F) * 0.4F;
    long requests = argc > 1 ? strtol(argv[1], NULL, 10) : 5;
    for (long i = 0; i < requests; i++) {
        char reply[2 * REPLY_TOKENS + 1];
        const char *prompt = prompts[i % (long)(sizeof prompts / sizeof *prompts)];
        handle_request(prompt, reply);
        if (argc < 3)
            printf("%.30s -> %s\n", prompt, reply);
    }
    return 0;
}
