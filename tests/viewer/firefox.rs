//! The main tests once more, in Firefox.

use crate::support::browser::in_firefox;

#[test]
fn the_main_job() {
    in_firefox(super::the_main_job);
}

#[test]
fn dropped_folders() {
    in_firefox(super::dropping::no_file_of_an_earlier_drop_stands_in_for_a_missing_one);
}

#[test]
fn a_link_with_all_results() {
    in_firefox(super::sharing::a_link_holds_all_results_and_the_view_and_is_explored_with_no_server);
}

#[test]
fn a_preview() {
    in_firefox(super::sharing::a_preview_travels_with_its_picture);
}

#[test]
fn a_conversion_check() {
    in_firefox(super::in_browser::a_dropped_folder_and_gguf_get_the_conversion_check_of_the_command);
}

#[test]
fn large_files() {
    in_firefox(super::in_browser::values_past_four_gigabytes_are_compared);
}
