// Thrust passes its pointers inside structs, so gputap has to guess their types: `thrust_fills MODE`.
#include <climits>
#include <cstdio>
#include <string>
#include <thrust/device_vector.h>
#include <thrust/functional.h>
#include <thrust/reduce.h>
#include <thrust/transform.h>

constexpr int N = 1 << 20;

template <class Integer> static void fill_with(Integer largest) {
    thrust::device_vector<Integer> distances(N, largest);
    thrust::device_vector<Integer> copy = distances;
    printf("%d\n", thrust::reduce(copy.begin(), copy.end(), largest, thrust::minimum<Integer>()) == largest);
}

int main(int, char **argv) {
    std::string mode = argv[1];
    if (mode == "int") fill_with(INT_MAX);
    if (mode == "long") fill_with(LLONG_MAX);
    if (mode == "quotient") {
        thrust::device_vector<float> zeros(N), out(N);
        thrust::transform(zeros.begin(), zeros.end(), zeros.begin(), out.begin(), thrust::divides<float>());
        printf("%f\n", float(out[0]));
    }
}
