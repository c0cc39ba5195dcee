#define BIAS 1.0f
