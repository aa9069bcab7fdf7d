//! Telling a difference between two series of measurements from their noise.

/// Student's t that 5% of samples exceed in size, for 1, 2, 3 and more degrees of freedom. The last serves for the rest.
const T_95: [f64; 10] = [12.71, 4.31, 3.19, 2.78, 2.58, 2.45, 2.37, 2.31, 2.27, 2.23];

/// Whether two series, measured in the same rounds, differ by more than their noise: their ranges do not overlap, and
/// a paired t-test agrees. One round shows nothing of the noise, so it never does.
///
/// Ranges alone are not enough: two series of three runs of the same thing fail to overlap one time in ten.
pub(crate) fn differ(a: &[f64], b: &[f64]) -> bool {
    let differences: Vec<f64> = a.iter().zip(b).map(|(a, b)| a - b).collect();
    let Some(index) = differences.len().checked_sub(2) else { return false };
    let rounds = differences.len() as f64;
    let mean = differences.iter().sum::<f64>() / rounds;
    let variance = differences.iter().map(|difference| (difference - mean).powi(2)).sum::<f64>() / (rounds - 1.0);
    let is_below = |low: &[f64], high: &[f64]| low.iter().all(|low| high.iter().all(|high| low < high));
    (is_below(a, b) || is_below(b, a)) && mean.abs() > T_95[index.min(T_95.len() - 1)] * (variance / rounds).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_round_overlapping_ranges_and_a_wide_scatter_show_no_difference() {
        assert!(!differ(&[1.0], &[2.0]));
        assert!(!differ(&[1.0, 2.0, 3.0], &[1.1, 2.1, 3.1]));
        assert!(!differ(&[1.0, 0.99, 0.7], &[1.01, 1.02, 1.3]));
        assert!(differ(&[1.0, 1.05, 0.98], &[1.3, 1.32, 1.35]));
    }

    #[test]
    fn noise_alone_is_seldom_taken_for_a_difference() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut series = || [(); 3].map(|()| 1.0 + 0.1 * (rng.f64() + rng.f64()));
        assert!((0..1000).filter(|_| differ(&series(), &series())).count() < 60);
    }
}
