/* What a prediction's error costs. Each function returns its loss, in microseconds, and adds to the terms. */
#ifndef CNNRT_TESTS_BENCH_LOSS_H
#define CNNRT_TESTS_BENCH_LOSS_H

/* The loss near one prediction, as a parabola. */
typedef struct loss_term {
    double slope, curvature;
} loss_term;

/* Of the choices for one step, where only the quickest matter, and an error that all share does not.
 *
 * Either set of times gives each choice a chance to be picked: a softmax at this temperature. The loss is
 * the Jeffreys divergence of the two. Half of it is what a planner that picks so would lose, and the other
 * half makes a good choice count however badly it is predicted. */
double ranking_loss(const double *predicted_us, const double *measured_us, int count, double temperature_us,
                    loss_term *terms);

/* Of one time: the pseudo-Huber loss, a parabola within the scale and a line outside it. */
double absolute_loss(double error_us, double scale_us, loss_term *term);

#endif
