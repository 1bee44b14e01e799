use serde::Deserialize;
use serde_json::Value;

use super::number::Number;

/// The file, or one of its frames. A camera's key may stand in either, and the frame's wins.
///
/// A key that files also use for other things is a `Value`, which is looked at only when it is needed.
#[derive(Default, Deserialize)]
pub(super) struct Entry {
    pub(super) frames: Option<Vec<Entry>>,
    pub(super) test_frames: Option<Value>,
    pub(super) file_path: Option<String>,
    pub(super) image_path: Option<String>,
    pub(super) w2c: Option<Vec<[Number; 4]>>,
    pub(super) transform_matrix: Option<Vec<[Number; 4]>>,

    pub(super) w: Option<Number>,
    pub(super) h: Option<Number>,
    pub(super) fxfycxcy: Option<[Number; 4]>,
    pub(super) fx: Option<Number>,
    pub(super) fy: Option<Number>,
    pub(super) fl_x: Option<Number>,
    pub(super) fl_y: Option<Number>,
    pub(super) cx: Option<Number>,
    pub(super) cy: Option<Number>,
    pub(super) camera_angle_x: Option<Number>,
    pub(super) camera_angle_y: Option<Number>,
    /// instant-ngp's, in degrees.
    pub(super) x_fov: Option<Value>,
    pub(super) y_fov: Option<Value>,
    #[serde(rename = "K")]
    pub(super) k_matrix: Option<Value>,
    pub(super) intrinsic_matrix: Option<Value>,
    pub(super) intrinsics: Option<Value>,

    pub(super) k1: Option<Number>,
    pub(super) k2: Option<Number>,
    pub(super) k3: Option<Number>,
    pub(super) k4: Option<Number>,
    pub(super) k5: Option<Value>,
    pub(super) k6: Option<Value>,
    pub(super) p1: Option<Number>,
    pub(super) p2: Option<Number>,
    /// nerfstudio's k1, k2, k3, k4, p1, p2.
    pub(super) distortion_params: Option<[Number; 6]>,
    pub(super) camera_model: Option<String>,
    pub(super) is_fisheye: Option<bool>,
    /// instant-ngp's other lenses.
    pub(super) latlong: Option<bool>,
    pub(super) ftheta_p0: Option<Number>,

    pub(super) depth_file_path: Option<Value>,
    /// instant-ngp's name for that.
    pub(super) depth_path: Option<Value>,
    pub(super) mask_path: Option<Value>,
    pub(super) integer_depth_scale: Option<Value>,
    /// What nerfstudio has multiplied the positions by.
    pub(super) applied_scale: Option<Value>,
    pub(super) train_filenames: Option<Value>,
    pub(super) val_filenames: Option<Value>,
    pub(super) test_filenames: Option<Value>,
}

/// NaN for anything else that stands where a number should.
pub(super) fn number_in(value: &Option<Value>) -> Option<f64> {
    value.as_ref().map(|value| value.as_f64().unwrap_or(f64::NAN))
}

pub(super) fn text_in(value: &Option<Value>) -> Option<String> {
    value.as_ref()?.as_str().map(Into::into)
}
